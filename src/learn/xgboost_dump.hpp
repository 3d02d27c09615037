#pragma once

#include <string_view>

#include "ops/learned/forest.hpp"

namespace tilewise::learn {

/// Adds a tree that XGBoost has dumped as JSON, over rows of `width` features.
void append_dumped_tree(std::string_view json, std::size_t width, selection::Forest& forest);

}  // namespace tilewise::learn
