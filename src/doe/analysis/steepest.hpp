#pragma once

#include <string>
#include <vector>

#include "doe/analysis/optimum.hpp"

namespace tilewise::analysis {

struct PathStep {
  doe::Settings settings;
  /// By the plane, in the response's own units.
  Outcome outcome;
  /// Whether every factor is within its range.
  bool inside = true;
};

/// Box and Wilson's path of steepest ascent or descent: from the centre, along the slope of the
/// plane that fits the runs.
struct SteepestPath {
  const Analysis* analysis = nullptr;
  bool ascends = true;
  /// The first is the centre. In each, the strongest factor moves by a quarter of its range.
  std::vector<PathStep> steps;
  std::vector<std::string> notes;
};

/// For each response that varies. Throws InputError if no factor can move between its levels, or if
/// nothing says which way is better.
std::vector<SteepestPath> steepest_paths(std::span<const Analysis> analyses, int steps);

}  // namespace tilewise::analysis
