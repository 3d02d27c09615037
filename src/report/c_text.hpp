#pragma once

#include <span>
#include <string>
#include <string_view>

#include "space/expression.hpp"

/// Users' text and expressions, as C++ source.
namespace tilewise::report {

bool is_control_character(unsigned char c);

/// A string literal, which is safe in a comment too.
std::string c_string(std::string_view text);

/// A condition on doubles, in which the i-th of `names` is `size[i]`. It may call the functions
/// `floor`, `ceil`, `trunc`, `mod`, `pow`, `abs`, `min` and `max`. Throws InputError if it needs
/// more.
std::string c_condition(const Expression& condition, std::span<const std::string> names);

}  // namespace tilewise::report
