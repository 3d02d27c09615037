#include "tune/sizes/size_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise::search {
namespace {

constexpr double infinite_loss = std::numeric_limits<double>::infinity();
/// The process sees no more runs than this: those that are best, and nearest in size.
constexpr std::size_t most_sized_runs = 320;
constexpr double octaves_in_a_unit = 3;
constexpr double most_wasted_doublings = 3;
constexpr double least_failure_loss = 1;
constexpr double loss_scale = 0.7;
/// Stands for the logarithm of an infinite forecast.
constexpr double hopeless = 1000;

/// What the process learns of a loss. It tells the leaders apart and presses the worst together.
double pressed(double loss) { return loss > 0 ? std::log1p(loss / loss_scale) : loss / loss_scale; }

Space union_of_spaces(std::span<const Subject> subjects) {
  const Subject& first = subjects.front();
  std::vector<Parameter> parameters = first.space.parameters();
  for (const Subject& subject : subjects) {
    const auto is_shared = [&](const auto& constant) {
      return first.size.contains(constant.first);
    };
    if (subject.space.names() != first.space.names() || subject.size.size() != first.size.size() ||
        !std::ranges::all_of(subject.size, is_shared)) {
      reject("the sizes {} and {} must have the same constants and parameters",
             settings_text(first.size), settings_text(subject.size));
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& own = subject.space.parameters()[i];
      // Only listed values differ between sizes, as they do in a replay.
      if (!subject.space.listed() || own.width() > 1 || own.levels() > 100'000) continue;
      std::vector<Value> values;
      for (Level level = 0; level < own.levels(); ++level) {
        if (!parameters[i].level_of(own.at(level))) values.push_back(own.at(level));
      }
      if (values.empty()) continue;
      for (Level level = 0; level < parameters[i].levels(); ++level) {
        values.push_back(parameters[i].at(level));
      }
      parameters[i] = Parameter::choice(own.name(), std::move(values));
    }
  }
  return Space(std::move(parameters));
}

}  // namespace

SizeModel::SizeModel(std::span<const Subject> subjects, std::uint64_t seed)
    : sizes_(transformed(subjects, &Subject::size)),
      whole_space_(union_of_spaces(subjects)),
      encoder_(whole_space_),
      tiling_(whole_space_, sizes_),
      forecast_(subjects.front().forecast) {
  for (const Subject& subject : subjects) {
    histories_.emplace_back(subject.space, Random::scramble(seed) + histories_.size(), 1);
  }
  add_axes();
  process_ = make_size_process(encoder_.features(), empty_rows());
}

void SizeModel::add_axes() {
  for (const auto& constant : sizes_.front()) {
    const std::string& name = constant.first;
    const auto values = transformed(sizes_, [&](const Variables& size) { return size.at(name); });
    if (std::ranges::count(values, constant.second) == std::ssize(values)) continue;
    if (!is_magnitude(sizes_, name)) {
      for (auto value = values.begin(); value != values.end(); ++value) {
        if (std::find(values.begin(), value, *value) == value) axes_.push_back({name, 0, *value});
      }
      continue;
    }
    double middle = 0;
    for (const Value& value : values) middle += std::log2(value.as_real());
    axes_.push_back({name, middle / static_cast<double>(values.size())});
    for (std::size_t i = 0; i < whole_space_.parameters().size(); ++i) {
      if (may_be_a_tile(whole_space_.parameters()[i])) pairings_.emplace_back(name, i);
    }
  }
}

void SizeModel::record(std::size_t size, const Configuration& configuration, double cost) {
  History& history = histories_[size];
  const std::optional<Point> point = history.space().encode(configuration);
  if (point && history.space().valid(*point) && history.record(*point, {&cost, 1})) ++runs_;
}

std::vector<double> SizeModel::losses(std::size_t size) const {
  const std::vector<double>& costs = histories_[size].costs();
  double best = infinite_loss;
  double worst = -infinite_loss;
  for (const double cost : costs) {
    best = std::min(best, cost);
    if (std::isfinite(cost)) worst = std::max(worst, cost);
  }
  // What is maximised has negative costs. Figures of both signs have no ratios.
  const bool has_ratios = best > 0 || worst < 0;
  return transformed(costs, [&](double cost) {
    if (!std::isfinite(cost)) return infinite_loss;
    if (cost == best) return 0.0;
    return has_ratios ? std::abs(std::log(cost / best)) : (cost - best) / (worst - best);
  });
}

std::optional<double> SizeModel::measured_loss(std::size_t size,
                                               const Configuration& configuration) const {
  const History& history = histories_[size];
  const std::optional<Point> point = history.space().encode(configuration);
  if (!point || !history.space().valid(*point)) return infinite_loss;
  if (!history.seen(*point)) return std::nullopt;
  for (Run run = 0; run < history.runs(); ++run) {
    if (history.point(run) == *point) return losses(size)[run];
  }
  return std::nullopt;
}

std::vector<Configuration> SizeModel::leaders(double most) const {
  std::multimap<double, Configuration> by_loss;
  for (std::size_t size = 0; size < sizes_.size(); ++size) {
    const History& history = histories_[size];
    const std::vector<double> lost = losses(size);
    for (Run run = 0; run < lost.size(); ++run) {
      if (lost[run] <= most) by_loss.emplace(lost[run], history.space().decode(history.point(run)));
    }
  }
  std::vector<Configuration> leaders;
  for (const auto& [loss, configuration] : by_loss) {
    if (std::ranges::count(leaders, configuration) == 0) leaders.push_back(configuration);
  }
  return leaders;
}

SizedRows SizeModel::empty_rows() const {
  return {{encoder_.features().size()},
          {axes_.size()},
          {pairings_.size() + tiling_.wastes() + 1},
          {tiling_.shapes()}};
}

double SizeModel::forecast(const Variables& size, const Configuration& configuration) const {
  if (!has_forecast()) return 0;
  const double cost =
      forecast_ ? forecast_(size, configuration) : tiling_.forecast(size, configuration);
  return std::min(std::log(cost), hopeless);
}

double SizeModel::forecast_of_best(std::size_t size) const {
  const History& history = histories_[size];
  if (history.runs() == 0) return 0;
  return forecast(sizes_[size], history.space().decode(history.point(history.best())));
}

double SizeModel::describe(const Variables& size, const Configuration& configuration, double best,
                           SizedRows& rows) const {
  encoder_.append(whole_space_.encode(configuration).value(), rows.configuration.values);
  for (const SizeAxis& axis : axes_) {
    const Value& value = size.at(axis.name);
    const double place = axis.kind ? static_cast<double>(value == *axis.kind)
                                   : (std::log2(value.as_real()) - axis.middle) / octaves_in_a_unit;
    rows.size.values.push_back(static_cast<float>(place));
  }
  for (const auto& [name, parameter] : pairings_) {
    const double tiles =
        size.at(name).as_real() / std::max(configuration[parameter].as_real(), 1.0);
    const double doublings = wasted_doublings(tiles, most_wasted_doublings);
    rows.waste.values.push_back(static_cast<float>(doublings / most_wasted_doublings));
  }
  tiling_.describe(size, configuration, rows);
  const double prior = pressed(std::clamp(forecast(size, configuration) - best, -2.0, 4.0));
  // With a slope of its own, a misleading forecast is soon discounted.
  rows.waste.values.push_back(static_cast<float>(prior));
  return prior;
}

void SizeModel::fit_around(std::size_t size) {
  const History& own = histories_[size];
  const bool takes_all = runs_ <= most_sized_runs && own.pending().empty();
  const std::array key{runs_, own.pending().size(), takes_all ? 0 : size};
  if (std::exchange(fitted_for_, key) == key) return;

  struct Sample {
    std::size_t size;
    Run run;
    double loss;
  };
  std::multimap<double, Sample> by_interest;
  double failure_loss = least_failure_loss;
  for (std::size_t other = 0; other < sizes_.size(); ++other) {
    const std::vector<double> lost = losses(other);
    const double remoteness = 0.5 + size_distance(sizes_[size], sizes_[other]);
    double rank = 0;
    for (const Run run : histories_[other].leaders(most_sized_runs)) {
      by_interest.emplace(++rank * remoteness, Sample{other, run, lost[run]});
      if (std::isfinite(lost[run])) failure_loss = std::max(failure_loss, lost[run]);
    }
  }
  SizedRows rows = empty_rows();
  const auto add = [&](std::size_t at, const Point& point) {
    rows.problem.push_back(at);
    return describe(sizes_[at], histories_[at].space().decode(point), forecast_of_best(at), rows);
  };
  std::vector<double> targets;
  for (const auto& [interest, sample] : by_interest) {
    if (targets.size() == most_sized_runs) break;
    const double prior = add(sample.size, histories_[sample.size].point(sample.run));
    targets.push_back(pressed(std::min(sample.loss, failure_loss)) - prior);
  }
  for (const Point& point : own.pending()) add(size, point);
  spread_ = standardise(targets);
  // The weights change slowly, and learning them costs more than all the rest.
  int steps = 0;
  if (runs_ > runs_when_learnt_ + (runs_when_learnt_ / 16)) {
    steps = runs_ > 2 * runs_when_learnt_ ? 12 : 2;
    runs_when_learnt_ = runs_;
  }
  process_->fit(rows, targets, steps);
}

std::vector<Prediction> SizeModel::predict(const Variables& size,
                                           std::span<const Configuration> configurations) {
  const std::size_t nearest = by_nearness(sizes_, size).front();
  fit_around(nearest);
  const bool is_tuned = sizes_[nearest] == size;
  double best = is_tuned ? forecast_of_best(nearest) : hopeless;
  if (!is_tuned) {
    for (const Configuration& one : configurations) best = std::min(best, forecast(size, one));
  }
  SizedRows rows = empty_rows();
  const std::vector<double> priors = transformed(
      configurations, [&](const Configuration& one) { return describe(size, one, best, rows); });
  rows.problem.assign(configurations.size(), is_tuned ? nearest : sizes_.size());
  const std::vector<Prediction> scaled = process_->predict(rows, true);
  return transformed(indices(scaled.size()), [&](std::size_t i) {
    return Prediction{priors[i] + spread_.mean + (spread_.deviation * scaled[i].mean),
                      spread_.deviation * scaled[i].deviation};
  });
}

std::vector<double> SizeModel::expected_losses(const Variables& size,
                                               std::span<const Configuration> configurations) {
  return transformed(predict(size, configurations), [](const Prediction& prediction) {
    return loss_scale * std::expm1(prediction.mean + (std::pow(prediction.deviation, 2) / 2));
  });
}

std::vector<double> SizeModel::expected_gains(std::size_t size,
                                              std::span<const Configuration> configurations) {
  return transformed(predict(sizes_[size], configurations), [](const Prediction& prediction) {
    return expected_improvement(prediction, 0);
  });
}

}  // namespace tilewise::search
