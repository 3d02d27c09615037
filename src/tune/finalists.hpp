#pragma once

#include <vector>

#include "measure/pipeline.hpp"
#include "measure/sampling.hpp"
#include "tune/session.hpp"

namespace tilewise {

struct Finalist {
  Variables configuration;
  /// Each metric's median over the rounds, or its one value from the search.
  Metrics metrics;
  /// Of the first objective.
  Estimate estimate;
  /// How often it was timed again. Without that, the estimate has no width.
  int rounds = 0;
};

/// The first of the ranked records, and those that may owe it to noise that they are behind.
std::span<const Record* const> leaders_of(std::span<const Record* const> ranked,
                                          const Objective& objective);

/// Times the leaders again, in turn, and ranks them by that alone: the best of many noisy figures
/// is partly luck. One that fails now is out. The result is empty if none is left.
std::vector<Finalist> choose_finalists(Session& session, Pipeline& pipeline, int rounds,
                                       bool show_progress);

}  // namespace tilewise
