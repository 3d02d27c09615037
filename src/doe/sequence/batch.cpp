#include "doe/sequence/batch.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/analysis/optimum.hpp"
#include "doe/analysis/power.hpp"
#include "doe/designs/d_optimal.hpp"
#include "doe/designs/layout.hpp"
#include "doe/sequence/neighbourhood.hpp"
#include "tune/strategies/surrogate.hpp"

namespace tilewise::doe {
namespace {

using analysis::Analysis;

constexpr int batch_draws = 2000;
/// As a share of each range, for the first batch. Each one after it closes in.
constexpr double refining_reach = 0.3;
constexpr double refining_shrinkage = 0.75;
/// A Gaussian process costs the cube of its points, so of more it gets the best.
constexpr std::size_t most_process_points = 300;

int count_batches(const Design& design) {
  return static_cast<int>(std::ranges::count_if(design.additions, [](const Addition& addition) {
    return std::ranges::count(batch_strategy_names, addition.method) > 0;
  }));
}

std::vector<double> standardized(std::vector<double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double variance = 0;
  for (const double value : values) variance += std::pow(value - mean, 2) / count;
  for (double& value : values) value = variance > 0 ? (value - mean) / std::sqrt(variance) : 0;
  return values;
}

/// Higher is better. One response counts on the scale that it is modelled on.
std::vector<double> scaled_merits(const std::vector<const Analysis*>& analyses) {
  const std::vector<double> merits = analysis::run_merits(analyses);
  const Analysis& first = *analyses.front();
  if (analyses.size() > 1 || first.response->target) return standardized(merits);
  const bool rises =
      (first.response->goal == Response::Goal::maximize) == (first.sample->transform.power() >= 0);
  return standardized(
      transformed(first.sample->values, [&](double value) { return rises ? value : -value; }));
}

double expected_gain(search::Prediction prediction, double best) {
  const double z = (prediction.mean - best) / prediction.deviation;
  const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  return prediction.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
}

struct RatedPoint {
  Settings settings;
  double merit = 0;
};

class BatchChooser {
 public:
  BatchChooser(const Study& study, const Design& design, std::span<const Analysis> analyses,
               std::uint64_t seed)
      : study_(study),
        design_(design),
        analyses_(transformed(analyses, [](const Analysis& analysis) { return &analysis; })),
        data_(*analyses.front().sample->data),
        seed_(seed + design.runs.size()),
        source_(study, seed_),
        random_(seed_) {
    for (const Run& run : design.runs) taken_.insert(run.settings);
  }

  std::vector<Settings> choose(std::vector<std::string>& notes) {
    const auto size = static_cast<std::size_t>(study_.batches.size);
    switch (study_.batches.strategy) {
      case BatchStrategy::refine: refine(size); break;
      case BatchStrategy::explore: break;
      case BatchStrategy::balanced: refine((size + 1) / 2); break;
      case BatchStrategy::model_guided: follow_model(size); break;
      case BatchStrategy::bayesian:
      case BatchStrategy::multi_objective: seek_gains(size); break;
    }
    spread_out(source_.anywhere(batch_draws), size);
    if (batch_.size() == size) return batch_;
    notes.push_back(fmt::format("No new settings are left, so {} of these repeat the best runs.",
                                size - batch_.size()));
    const std::vector<RatedPoint> best = ranked(scaled_merits(analyses_));
    for (std::size_t i = 0; batch_.size() < size; ++i)
      batch_.push_back(best[i % best.size()].settings);
    return batch_;
  }

 private:
  void take(const Settings& point) {
    batch_.push_back(point);
    taken_.insert(point);
  }

  std::vector<Settings> untried(const std::vector<Settings>& points) const {
    std::set<Settings> fresh;
    for (const Settings& point : points) {
      if (!taken_.contains(point)) fresh.insert(point);
    }
    return {fresh.begin(), fresh.end()};
  }

  /// The distinct settings that have results, by their mean merit, the best first.
  std::vector<RatedPoint> ranked(const std::vector<double>& merits) const {
    std::map<Settings, std::pair<double, int>> sums;
    for (std::size_t i = 0; i < merits.size(); ++i) {
      auto& [sum, count] = sums[data_.runs[i].settings];
      sum += merits[i];
      ++count;
    }
    std::vector<RatedPoint> points;
    for (const auto& [settings, sum] : sums) points.push_back({settings, sum.first / sum.second});
    std::ranges::stable_sort(points, std::greater(), &RatedPoint::merit);
    return points;
  }

  /// Fills the batch up to `size`, each time with the candidate that is farthest from every run.
  void spread_out(const std::vector<Settings>& offered, std::size_t size) {
    if (batch_.size() >= size) return;
    const std::vector<Settings> candidates = untried(offered);
    std::vector<double> room(candidates.size(), HUGE_VAL);
    const auto keep_from = [&](const Settings& point) {
      for (std::size_t i = 0; i < room.size(); ++i)
        room[i] = std::min(room[i], squared_distance(study_, candidates[i], point));
    };
    for (const Settings& point : taken_) keep_from(point);
    while (batch_.size() < size && !room.empty() && std::ranges::max(room) > 0) {
      take(candidates[std::ranges::max_element(room) - room.begin()]);
      keep_from(batch_.back());
    }
  }

  void refine(std::size_t size) {
    const Settings best = ranked(scaled_merits(analyses_)).front().settings;
    const double reach = refining_reach * std::pow(refining_shrinkage, count_batches(design_));
    // The fewer levels a candidate changes, the sooner its turn.
    std::map<int, std::vector<Settings>> by_changes;
    for (Settings& point : source_.around(best, reach, batch_draws)) {
      int changes = 0;
      for (std::size_t f = 0; f < point.size(); ++f)
        changes += !study_.factors[f].continuous() && point[f] != best[f] ? 1 : 0;
      by_changes[changes].push_back(std::move(point));
    }
    for (const auto& [changes, points] : by_changes) spread_out(points, size);
  }

  /// The predicted optimum, and then the runs that teach the model the most.
  void follow_model(std::size_t size) {
    std::vector<Run> earlier = design_.runs;
    if (const auto best = analysis::optimize(analyses_).predicted) {
      take(source_.tidy(best->settings));
      earlier.push_back({.settings = batch_.back(), .block = earlier.back().block});
    }
    const std::size_t rest = size - batch_.size();
    for (const ModelOrder order :
         {ModelOrder::quadratic, ModelOrder::interactions, ModelOrder::linear}) {
      const Polynomial model(study_, order);
      if (rest == 0 || model.width() > most_optimal_coefficients) continue;
      for (const Settings& point :
           d_optimal_additions(study_, model, {earlier, false}, rest, seed_))
        take(point);
      return;
    }
  }

  /// Knowles's ParEGO: each run pursues its own random weighting of the responses, by the worst of
  /// their weighted shortfalls, so that a batch spreads along the trade-off.
  std::vector<double> randomly_weighted_merits() {
    std::vector<double> worst(data_.runs.size());
    std::vector<double> sum(data_.runs.size());
    for (const Analysis* analysis : analyses_) {
      const std::vector<double> merits = scaled_merits({analysis});
      const auto [least, most] = std::ranges::minmax(merits);
      const double weight = -std::log(1 - random_.uniform()) * analysis->response->weight;
      for (std::size_t i = 0; i < merits.size() && most > least; ++i) {
        const double shortfall = weight * (most - merits[i]) / (most - least);
        worst[i] = std::max(worst[i], shortfall);
        sum[i] += shortfall;
      }
    }
    return standardized(
        transformed(indices(sum.size()), [&](std::size_t i) { return -worst[i] - 0.05 * sum[i]; }));
  }

  search::FeatureRows feature_rows(const std::vector<Settings>& points) const {
    search::FeatureRows rows{study_.factors.size()};
    for (const Settings& point : points) {
      for (std::size_t f = 0; f < point.size(); ++f)
        rows.values.push_back(static_cast<float>(place_of(study_.factors[f], point[f])));
    }
    return rows;
  }

  std::unique_ptr<search::Surrogate> fitted_process(std::span<const RatedPoint> known) {
    std::vector<search::Feature> features;
    for (const Factor& factor : study_.factors) {
      const bool smooth = factor.kind != Factor::Kind::categorical;
      features.push_back(
          {.family = features.size(), .weight = smooth ? 4.0 : 1.0, .smooth = smooth});
    }
    // Runs without a result yet come last: little is left to learn near them.
    std::vector<Settings> points = transformed(known, &RatedPoint::settings);
    for (const Run& run : data_.missing) {
      if (points.size() < 2 * most_process_points) points.push_back(run.settings);
    }
    points.insert(points.end(), batch_.end() - std::min(batch_.size(), most_process_points),
                  batch_.end());
    auto process = search::make_gaussian_process(std::move(features));
    process->fit(feature_rows(points), transformed(known, &RatedPoint::merit), random_);
    return process;
  }

  void seek_gains(std::size_t size) {
    const bool is_trade_off =
        study_.batches.strategy == BatchStrategy::multi_objective && analyses_.size() > 1;
    const std::vector<Settings> everywhere = source_.anywhere(batch_draws);
    while (batch_.size() < size) {
      std::vector<RatedPoint> known =
          ranked(is_trade_off ? randomly_weighted_merits() : scaled_merits(analyses_));
      known.resize(std::min(known.size(), most_process_points));
      std::vector<Settings> candidates = everywhere;
      for (const double reach : {0.05, 0.2, 0.6}) {
        std::ranges::move(source_.around(known.front().settings, reach, batch_draws / 6),
                          std::back_inserter(candidates));
      }
      candidates = untried(candidates);
      if (candidates.empty()) return;
      // What the batch is expected to reach already is no gain for its next run.
      const std::unique_ptr<search::Surrogate> process = fitted_process(known);
      std::vector<Settings> leaders = batch_;
      leaders.push_back(known.front().settings);
      const double best =
          std::ranges::max(process->predict(feature_rows(leaders)), {}, &search::Prediction::mean)
              .mean;
      const std::vector<double> gains = transformed(
          process->predict(feature_rows(candidates)),
          [&](search::Prediction prediction) { return expected_gain(prediction, best); });
      take(candidates[std::ranges::max_element(gains) - gains.begin()]);
    }
  }

  const Study& study_;
  const Design& design_;
  std::vector<const Analysis*> analyses_;
  const analysis::Dataset& data_;
  std::uint64_t seed_;
  SettingsSource source_;
  Random random_;
  /// The settings of the design, and of the batch so far.
  std::set<Settings> taken_;
  std::vector<Settings> batch_;
};

double least_power(const Study& study, const Analysis& analysis) {
  analysis::PowerQuestion question = analysis::with_noise_of(analysis, {});
  const double least_effect = study.batches.least_effect;
  question.delta = least_effect > 0 ? least_effect : 2 * question.sigma;
  double least = 1;
  for (const auto& term : power_of(study, analysis.sample->data->runs, nullptr, question).terms) {
    if (term.term.degree() <= 1) least = std::min(least, std::isnan(term.power) ? 0 : term.power);
  }
  return least;
}

}  // namespace

BatchStrategy parse_batch_strategy(std::string_view name) {
  const auto& names = batch_strategy_names;
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    reject("--strategy: expected one of {}, got {}", join(names, ", "), in_quotes(name));
  return static_cast<BatchStrategy>(found - names.begin());
}

std::optional<std::string> reason_to_stop(const Study& study, const Design& design,
                                          std::span<const Analysis> analyses) {
  const BatchOptions& rules = study.batches;
  if (rules.most_batches > 0 && count_batches(design) >= rules.most_batches)
    return fmt::format("the study has had its {} batches (stopping_max_phases)",
                       rules.most_batches);
  double largest = 0;
  for (const Analysis& analysis : analyses) {
    for (const analysis::Effect& effect : analysis.effects)
      largest = std::fmax(largest, std::abs(effect.size));
  }
  if (largest < rules.least_effect) {
    return fmt::format("the largest effect is {:.4g}, below {} (stopping_effect_threshold)",
                       largest, rules.least_effect);
  }
  const auto has_power = [&](const Analysis& analysis) {
    return !analysis.fit ||
           (analysis.rmse > 0 && least_power(study, analysis) >= rules.enough_power);
  };
  if (rules.enough_power == 0 || !std::ranges::all_of(analyses, has_power)) return std::nullopt;
  return fmt::format("every main effect has a power of {} (stopping_power_threshold)",
                     rules.enough_power);
}

Extension next_batch(const Study& study, Design design, std::span<const Analysis> analyses,
                     bool new_block, std::optional<std::int64_t> seed) {
  std::vector<std::string> notes;
  const std::vector<Settings> batch =
      BatchChooser(study, design, analyses, seed.value_or(0)).choose(notes);
  add_runs(study, {batch},
           batch_strategy_names.at(static_cast<std::size_t>(study.batches.strategy)), new_block,
           seed, design);
  return {std::move(design), std::move(notes)};
}

}  // namespace tilewise::doe
