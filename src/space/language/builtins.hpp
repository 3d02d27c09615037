#pragma once

#include <span>
#include <string_view>

#include "space/language/operators.hpp"

namespace tilewise::language {

/// The function's number. Throws Fault if there is none, or it takes another number of arguments.
std::uint32_t find_builtin(std::string_view name, std::size_t arguments, std::size_t position);

Value call_builtin(std::uint32_t function, std::span<const Value> arguments, Meter& meter);

}  // namespace tilewise::language
