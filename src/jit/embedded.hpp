#pragma once

// The kernels that are built into the library. tools/pack_kernels.cpp compiles them.

#include <map>
#include <string_view>

namespace tilewise::jit {

/// A pack is a series of these, each followed by its cubin.
struct alignas(16) PackedKernel {
  char name[152];
  /// Padded to a multiple of the alignment.
  std::size_t bytes;
};

/// Their cubins, by name. There are none if the library was built without NVRTC.
const std::map<std::string_view, const char*>& embedded_kernels();

}  // namespace tilewise::jit
