#pragma once

// The kernels that are built into the library. tools/pack_kernels.cpp compiles them.

#include <map>
#include <string_view>

namespace tilewise::jit {

/// Loading code waits for the GPU, so kernels are loaded a *shelf* at a time. Each takes tens of
/// microseconds and of KiB, so only the first shelf is loaded at start-up.
constexpr int usual_shelf = 0;

/// A pack is a series of these, each followed by its cubin.
struct alignas(16) PackedKernel {
  char name[148];
  int shelf;
  /// Padded to a multiple of the alignment.
  std::size_t bytes;

  const char* cubin() const { return reinterpret_cast<const char*>(this + 1); }
};

/// By name. There are none if the library was built without NVRTC.
const std::map<std::string_view, const PackedKernel*>& embedded_kernels();

}  // namespace tilewise::jit
