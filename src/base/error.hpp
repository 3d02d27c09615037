#pragma once

#include <fmt/core.h>

#include "tilewise/error.hpp"

namespace tilewise {

/// Throws InputError. Say what was given, what was expected and what to do.
template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws Error, for a fault that is not the caller's.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tilewise
