#pragma once

#include <string_view>

#include "rank/forest.hpp"

namespace tilewise::ranking {

/// Adds a tree that XGBoost has dumped as JSON, over rows of `width` features.
void append_dumped_tree(std::string_view json, std::size_t width, Forest& forest);

}  // namespace tilewise::ranking
