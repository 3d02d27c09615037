#pragma once

// Drawing the problems to collect timings on.

#include <set>
#include <vector>

#include "learn/evaluation.hpp"

namespace tilewise::learn {

/// A problem's sizes but the first: for a GEMM, the n and k of a weight matrix.
using Layer = ops::Sizes;

Layer layer_of(const Task& task);
std::set<Layer> read_layers(const ops::Operation& operation, std::span<const std::string> files);

struct DrawingOptions {
  /// Gives all but the sizes.
  Task kind;
  std::size_t count = 0;
  std::uint64_t seed = 1;
  /// If there are any, half of the problems are one of these at a random m.
  std::set<Layer> layers;
  /// No problem has one of these, whatever its m.
  std::set<Layer> excluded;
};

/// Distinct problems that take under a millisecond. A larger count only adds to the end. Throws
/// InputError if there aren't so many.
std::vector<Task> draw_problems(const DrawingOptions& options);

/// The same, but each is one of the timed problems at another m, drawn in proportion to the regret
/// that `ordering` has on it. `kind` and `layers` are not used.
std::vector<Task> draw_near_misses(const DrawingOptions& options, const Timings& timings,
                                   const Ordering& ordering);

}  // namespace tilewise::learn
