#pragma once

// How good a selector's picks are. Regret is the pick's time ÷ the best measured time − 1.

#include <array>
#include <functional>

#include "learn/timings.hpp"
#include "ops/ranker.hpp"

namespace tilewise::learn {

/// Gives the places of a problem's timings, best first. It must not look at their times.
using Ordering = std::function<std::vector<std::size_t>(const TimedProblem&)>;

Ordering ranker_ordering(ops::Ranker::Shared ranker);
Ordering analytical_ordering();
Ordering random_ordering(std::uint64_t seed);

/// Of one problem: the regret of the first pick, and of the best of the first 4 and the first 8.
struct Regrets {
  double first = 0;
  double of_4 = 0;
  double of_8 = 0;
};

std::vector<Regrets> regrets_of(const Timings& timings, const Ordering& ordering);

/// With its 95% interval.
struct Statistic {
  double value = 0;
  double low = 0;
  double high = 0;
};

struct StatisticName {
  const char* key;
  const char* heading;
};

inline constexpr std::array<StatisticName, 6> statistic_names{{{"mean", "mean"},
                                                               {"median", "median"},
                                                               {"p95", "95th percentile"},
                                                               {"within_5", "within 5%"},
                                                               {"best_of_4", "best of 4"},
                                                               {"best_of_8", "best of 8"}}};

/// In the order of `statistic_names`.
using RegretSummary = std::array<Statistic, statistic_names.size()>;

/// The intervals are percentiles of resamplings of the problems. There must be at least one.
RegretSummary summarise(std::span<const Regrets> regrets, std::uint64_t seed = 1);

struct SelectorRegrets {
  std::string name;
  /// One for each problem.
  std::vector<Regrets> regrets;
};

struct ProblemGroup {
  std::string name;
  std::vector<std::size_t> members;

  std::vector<Regrets> of(const SelectorRegrets& selector) const;
};

/// "all", then each type, layout and epilogue, then m up to 256 and beyond, if those differ.
std::vector<ProblemGroup> problem_groups(const Timings& timings);

/// Splits problems into those that train and those that test, by a hash of their sizes, so that no
/// problem is on both sides whatever its type. `fold` counts from 0.
std::pair<Timings, Timings> split_fold(const Timings& timings, int fold, int folds);

}  // namespace tilewise::learn
