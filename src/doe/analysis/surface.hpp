#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

struct Coefficient {
  /// "a:b^2". "p[fp64]" is 1 at that level, -1 at the factor's first and else 0.
  std::string term;
  Estimate estimate;
  /// The most that it is multiplied by within the factors' ranges.
  double reach = 1;
};

/// The fitted equation in the factors' own units, or for a mixture Scheffé's, in shares of the
/// whole. Empty if it has too many terms to read.
std::vector<Coefficient> equation_of(const Fit& fit);

/// Where a quadratic surface is level.
struct StationaryPoint {
  enum class Kind : std::uint8_t { maximum, minimum, saddle, ridge };

  Kind kind = Kind::saddle;
  /// `unknown` for a factor without a square, which is held at its centre, and for all on a ridge.
  doe::Settings settings;
  double value = unknown;
  /// Whether it lies within the region that the runs explored.
  bool inside = false;
  /// The curvatures along the principal axes, in coded units.
  std::vector<double> eigenvalues;
};

std::string_view name_of(StationaryPoint::Kind kind);

/// Nothing unless the model is of the second degree, with squares.
std::optional<StationaryPoint> stationary_point(const Fit& fit);

}  // namespace tilewise::analysis
