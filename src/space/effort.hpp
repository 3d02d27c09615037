#pragma once

#include <cstdint>

namespace tilewise {

/// A number of evaluation steps to allow. A fuzzer gets to the end of each allowance sooner, or it
/// would spend all its time inside them.
constexpr std::uint64_t effort(std::uint64_t steps) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return steps / 500;
#else
  return steps;
#endif
}

}  // namespace tilewise
