#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doe/design.hpp"

namespace tilewise::doe {

/// What a design can tell of one model.
struct ModelCoverage {
  ModelOrder order = ModelOrder::linear;
  /// With the constant.
  std::size_t coefficients = 0;
  /// How many of them the runs can tell apart.
  std::size_t rank = 0;
  /// What is left to estimate error with, once the blocks are allowed for.
  std::size_t error_degrees = 0;
  /// The terms that add less than their all to those before them.
  std::vector<std::string> lost_terms;
};

/// What a design can and cannot show, known before any run is made.
struct Assessment {
  std::size_t distinct_runs = 0;
  /// For a balanced two-level design that is not a full factorial: the fewest factors whose
  /// interaction is not orthogonal to the mean.
  std::optional<int> resolution;
  /// Those that differ for this study, less any that are too large to work out.
  std::vector<ModelCoverage> models;
  /// Sets of main effects, two-factor interactions and squares that no data from these runs can
  /// tell apart. A name after '-' has the opposite sign, and "mean" is the constant.
  std::vector<std::vector<std::string>> aliases;
  /// The greatest correlation of a main effect with a two-factor interaction, short of an alias.
  double partial_aliasing = 0;
};

Assessment assess(const Study& study, const Design& design);

}  // namespace tilewise::doe
