#pragma once

#include <concepts>

namespace tilewise {

/// For `value` >= 0 and `divisor` > 0. Never overflows.
template <std::integral T, std::integral U>
constexpr auto ceil_div(T value, U divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <std::integral T, std::integral U>
constexpr auto round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tilewise
