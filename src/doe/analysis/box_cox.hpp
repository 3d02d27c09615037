#pragma once

#include <optional>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

/// Box and Cox's estimate of the power of a response, from -2 to 2, that a model fits best.
struct BoxCox {
  double power = 1;
  /// Its 95% confidence interval.
  double low = 0;
  double high = 0;
  /// The simplest scale in the interval, if the one that was fitted is outside it.
  std::optional<Transform> suggestion;
};

/// With few runs to spare, it is for the main effects alone. Nothing unless every value is positive
/// and some noise is left to judge by.
std::optional<BoxCox> box_cox_of(const Fit& fit);

}  // namespace tilewise::analysis
