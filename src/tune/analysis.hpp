#pragma once

#include <string>
#include <vector>

#include "store/results.hpp"

namespace tilewise {

/// The records that succeeded, best first by the first objective.
std::vector<const Record*> ranked_records(const Results& results);

/// The records that no other beats on one objective without losing on another, in that order.
std::vector<const Record*> pareto_front(const Results& results);

struct Importance {
  std::string parameter;
  /// Its share of the variance of the first objective, on a log scale if that is positive.
  double share = 0;
};

/// Each varied parameter's own effect, largest first. The effects are fitted together, since a
/// search moves parameters in step. What they leave is interaction and noise.
std::vector<Importance> parameter_importance(const Results& results);

struct FailureCount {
  const Record* first = nullptr;
  std::size_t count = 0;
};

/// One for each kind of failure that occurred.
std::vector<FailureCount> count_failures(const Results& results);

}  // namespace tilewise
