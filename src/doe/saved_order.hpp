#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "doe/design.hpp"

namespace tilewise::doe {

/// A design as it was when its runs began.
struct SavedOrder {
  std::filesystem::path file;
  Design design;
  /// The study's `block_count` then, if it has changed in no other way. Its runs then stand, even
  /// if this release would choose others.
  std::optional<int> blocks_planned;
  /// Whether a run gets the fixed factors that it got then.
  bool same_fixed_factors = true;
};

// The readers throw InputError if the file is damaged, or of other factors or levels.

SavedOrder read_order_file(const Study& study, const std::filesystem::path& file);
std::string order_file_text(const Study& study, const Design& design);

/// The order as doehelper saves it.
SavedOrder read_design_matrix(const Study& study, const std::filesystem::path& file);

}  // namespace tilewise::doe
