#pragma once

#include <filesystem>

#include "ops/backend.hpp"

namespace tilewise::gemm::cutlass {

/// What compiles CUTLASS's kernels. docs/cutlass.md says where it is looked for.
struct Toolchain {
  std::filesystem::path nvcc;
  /// The folder that holds cutlass/ and cute/.
  std::filesystem::path headers;
  /// "CUTLASS 4.3.5, nvcc 13.0"
  std::string versions;
  int cuda_major = 0;

  /// Throws InputError if a variable names it wrongly, and Error, saying how to install it, if a
  /// part is nowhere to be found.
  static Toolchain find();
};

/// Has nvcc compile kernels into shared libraries in the cache.
std::unique_ptr<ops::Backend> make_backend(const ops::Family& family);

}  // namespace tilewise::gemm::cutlass
