#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tilewise::jit {

/// What compiles CUTLASS's kernels. docs/cutlass.md says where it is looked for.
struct CutlassToolchain {
  std::filesystem::path nvcc;
  /// The folder that holds cutlass/ and cute/.
  std::filesystem::path headers;
  /// "CUTLASS 4.3.5, nvcc 13.0"
  std::string versions;
  int cuda_major = 0;

  /// `cutlass` names the headers' folder, or the one above it. Throws InputError if it is wrong,
  /// and Error, saying how to install it, if a part is nowhere to be found.
  static CutlassToolchain find(const std::optional<std::string>& cutlass = std::nullopt);
};

}  // namespace tilewise::jit
