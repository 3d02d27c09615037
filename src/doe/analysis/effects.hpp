#pragma once

#include <string>
#include <vector>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

inline constexpr double significance_level = 0.05;

struct Effect {
  Term term;
  std::string name;
  /// With one degree of freedom, twice the coded coefficient: the change from a factor's first
  /// level to its last. With more, the range of the adjusted means.
  double size = unknown;
  double std_error = unknown;
  /// The standard error if a run's is 1.
  double spread = unknown;
  double p_value = unknown;
  /// Of type II. None for one part of a mixture, which has no sum of squares of its own.
  SumOfSquares squares;
  double f = unknown;
  /// Of the total sum of squares.
  double percent = unknown;
  /// A main effect is the change between these settings.
  double from = unknown;
  double to = unknown;
  /// The terms that were left out because the runs cannot tell them from this one.
  std::vector<std::string> aliases;

  bool is_significant() const { return p_value < significance_level; }
};

/// One for each term that could be estimated, in the model's order.
std::vector<Effect> effects_of(const Fit& fit);

}  // namespace tilewise::analysis
