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
constexpr std::int64_t smallest_tile = 8;
/// The process learns log(loss + this), which tells the leaders apart and presses the worst
/// together.
constexpr double loss_offset = 0.7;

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

bool may_be_a_tile(const Parameter& parameter) {
  return parameter.kind() == Parameter::Kind::integer && parameter.levels() > 1 &&
         parameter.at(parameter.levels() - 1) >= smallest_tile;
}

}  // namespace

SizeModel::SizeModel(std::span<const Subject> subjects, std::uint64_t seed)
    : sizes_(transformed(subjects, &Subject::size)),
      whole_space_(union_of_spaces(subjects)),
      encoder_(whole_space_) {
  for (const Subject& subject : subjects) {
    histories_.emplace_back(subject.space, Random::scramble(seed) + histories_.size(), 1);
  }
  add_axes();
  process_ = make_size_process(encoder_.features(), axes_.size(), tilings_.size());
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
      if (may_be_a_tile(whole_space_.parameters()[i])) tilings_.emplace_back(name, i);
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
  return {{encoder_.features().size()}, {axes_.size()}, {tilings_.size()}};
}

void SizeModel::describe(const Variables& size, const Configuration& configuration,
                         SizedRows& rows) const {
  encoder_.append(whole_space_.encode(configuration).value(), rows.configuration.values);
  for (const SizeAxis& axis : axes_) {
    const Value& value = size.at(axis.name);
    const double place = axis.kind ? static_cast<double>(value == *axis.kind)
                                   : (std::log2(value.as_real()) - axis.middle) / octaves_in_a_unit;
    rows.size.values.push_back(static_cast<float>(place));
  }
  for (const auto& [name, parameter] : tilings_) {
    const double tiles =
        size.at(name).as_real() / std::max(configuration[parameter].as_real(), 1.0);
    const double doublings = std::min(std::log2(std::ceil(tiles) / tiles), most_wasted_doublings);
    rows.waste.values.push_back(static_cast<float>(doublings / most_wasted_doublings));
  }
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
    describe(sizes_[at], histories_[at].space().decode(point), rows);
    rows.problem.push_back(at);
  };
  std::vector<double> targets;
  for (const auto& [interest, sample] : by_interest) {
    if (targets.size() == most_sized_runs) break;
    add(sample.size, histories_[sample.size].point(sample.run));
    targets.push_back(std::log(std::min(sample.loss, failure_loss) + loss_offset));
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
                                           std::span<const Configuration> configurations,
                                           bool with_deviations) {
  const std::size_t nearest = by_nearness(sizes_, size).front();
  fit_around(nearest);
  SizedRows rows = empty_rows();
  for (const Configuration& configuration : configurations) describe(size, configuration, rows);
  rows.problem.assign(configurations.size(), sizes_[nearest] == size ? nearest : sizes_.size());
  return transformed(process_->predict(rows, with_deviations), [&](const Prediction& scaled) {
    return Prediction{spread_.mean + (spread_.deviation * scaled.mean),
                      spread_.deviation * scaled.deviation};
  });
}

std::vector<double> SizeModel::expected_losses(const Variables& size,
                                               std::span<const Configuration> configurations) {
  return transformed(predict(size, configurations, true), [](const Prediction& prediction) {
    return std::exp(prediction.mean + (std::pow(prediction.deviation, 2) / 2)) - loss_offset;
  });
}

std::vector<double> SizeModel::expected_gains(std::size_t size,
                                              std::span<const Configuration> configurations) {
  return transformed(predict(sizes_[size], configurations, true), [](const Prediction& prediction) {
    return expected_improvement(prediction, std::log(loss_offset));
  });
}

}  // namespace tilewise::search
