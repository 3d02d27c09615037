#pragma once

#include <concepts>
#include <cstdint>

namespace tilewise {

/// For `value` >= 0 and `divisor` > 0. Never overflows.
template <std::integral T, std::integral U>
constexpr auto ceil_div(T value, U divisor) {
  using Result = decltype(value / divisor);
  // Before Ice Lake, Intel's cores take four times as long over a 64-bit division.
  if constexpr (sizeof(Result) > sizeof(std::uint32_t)) {
    if (static_cast<std::uint64_t>(value | divisor) <= UINT32_MAX) [[likely]] {
      return Result{
          ceil_div(static_cast<std::uint32_t>(value), static_cast<std::uint32_t>(divisor))};
    }
  }
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <std::integral T, std::integral U>
constexpr auto round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tilewise
