#pragma once

// How well kernels are picked for groups of problems that training never saw. For `triton-ir`, a
// group is a kernel with its near twins.

#include "learn/evaluation.hpp"
#include "learn/training.hpp"

namespace tilewise::learn {

/// The best measured time over the pick's, and over that of the best of the first three.
struct Efficiency {
  double first = 0;
  double of_3 = 0;
};

/// One for each problem, in order.
std::vector<Efficiency> efficiencies_of(const Timings& timings, const Ordering& ordering);

/// The same, with each problem ranked by a model that was trained without its `Operation::group`.
/// The groups are dealt into at most `folds` parts. Throws InputError if there is only one.
std::vector<Efficiency> efficiencies_unseen(
    const Timings& timings, const TrainingOptions& options, int folds,
    const std::function<Ordering(ops::Ranker::Shared)>& ordering_by = ranker_ordering);

}  // namespace tilewise::learn
