#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "doe/designs/matrices.hpp"

namespace tilewise::doe {

/// A regular two-level design with 2^`base_factors` runs.
struct Fraction {
  int base_factors = 0;
  /// For each factor, the base factors whose product it is, as bits. The base factors come first.
  std::vector<std::uint32_t> columns;

  /// Its runs, as ±1.
  IntegerMatrix signs() const;
};

/// The smallest fraction that a search finds with at least this resolution, and of those the one
/// with the least aberration. Empty if it would take more than 4,096 runs.
std::optional<Fraction> find_fraction(int factors, int resolution);

}  // namespace tilewise::doe
