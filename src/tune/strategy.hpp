#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "space/space.hpp"

namespace tilewise {

/// A result from another GPU or problem size.
struct PriorResult {
  Configuration configuration;
  /// Lower is better, and only the order matters. Infinity stands for a failure.
  double cost = 0;
};

struct StrategyOptions {
  std::uint64_t seed = 0;
  /// How many results will be told in all, if known. It paces the search, and does not end it.
  std::optional<std::size_t> budget;
  /// How many costs each result has. With several, the search spreads along the Pareto front.
  std::size_t objectives = 1;
  /// Configurations outside the space are ignored, here and in `ranking`.
  std::vector<PriorResult> prior;
  /// Some or all configurations, most promising first. The search starts at the top.
  std::vector<Configuration> ranking;
};

/// Decides what to measure next. The same seed and calls give the same suggestions.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// A valid configuration that was neither suggested nor told before, or nothing once none is
  /// left. Any number of suggestions may await their results.
  virtual std::optional<Configuration> ask() = 0;

  /// Reports one cost for each objective. Lower is better, so negate what is to be maximised.
  /// No costs, or one that is not finite, means failure. Results may come in any order, and need
  /// not have been asked for. One outside the space, or told before, is ignored.
  /// `resources` are what building it showed, each from 0 to 1: as many for all, or none.
  virtual void tell(const Configuration& configuration, std::span<const double> costs,
                    std::span<const double> resources) = 0;
  void tell(const Configuration& configuration, std::span<const double> costs) {
    tell(configuration, costs, {});
  }
};

/// The names that `make_strategy` takes. The first, "auto", is the default.
std::vector<std::string_view> strategy_names();

/// Throws InputError for an unknown name. The strategy keeps its own copy of the space.
std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space,
                                        const StrategyOptions& options = {});

}  // namespace tilewise
