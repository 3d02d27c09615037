#pragma once

#include <string>

namespace tilewise::ops {

/// A kernel that needs no selecting. `small_request` compiles it.
struct FixedKernel {
  /// Of its `extern "C"` function.
  std::string name;
  std::string source;
};

}  // namespace tilewise::ops
