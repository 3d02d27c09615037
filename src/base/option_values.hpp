#pragma once

// Values of options that have a syntax of their own. Both throw InputError.

#include <string_view>
#include <utility>

namespace tilewise {

/// "90", "90s", "1.5m" or "2h".
double parse_seconds(std::string_view text, std::string_view option);

/// From "2/5": the fold, counted from 0, and how many there are.
std::pair<int, int> parse_fold(std::string_view text);

}  // namespace tilewise
