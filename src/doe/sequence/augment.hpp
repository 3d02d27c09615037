#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doe/design.hpp"

namespace tilewise::doe {

constexpr std::array<std::string_view, 4> augmentation_names{"fold_over", "star_points",
                                                             "center_points", "d_optimal"};

/// Runs to add to a design, whatever its results.
struct Augmentation {
  /// One of `augmentation_names`.
  std::string type;
  /// The factors to fold over, or to give axial runs. By default, all that can be.
  std::vector<std::string> factors;
  /// How many centre points, or D-optimal runs.
  std::optional<int> runs;
  /// What D-optimal runs are to estimate: a standard model or a formula.
  std::optional<std::string> model;
  /// Of the axial runs from the centre, where 1 is at the bounds.
  std::optional<double> distance;
  /// By default only centre points join the last block, since alone they could not be told from it.
  std::optional<bool> new_block;
  std::optional<std::int64_t> seed;
};

/// A design with one more addition, and what a reader should know of that.
struct Extension {
  Design design;
  std::vector<std::string> notes;
};

/// The earlier runs keep their numbers. Throws InputError if the study doesn't suit the type.
Extension augment(const Study& study, Design design, const Augmentation& how);

/// Appends an addition. Each of `blocks` but the first is a new block in any case.
void add_runs(const Study& study, const std::vector<std::vector<Settings>>& blocks,
              std::string_view method, bool new_block, std::optional<std::int64_t> seed,
              Design& design);

}  // namespace tilewise::doe
