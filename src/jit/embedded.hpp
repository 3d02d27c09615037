#pragma once

// The kernels that are built into the library. tools/pack_kernels.cpp compiles them.

#include <map>
#include <string_view>

namespace tilewise::jit {

/// A pack is a series of these. Each is followed by its binaries' names, and then by its cubin.
/// Both are padded with zeros to a multiple of the alignment.
struct alignas(16) PackedModule {
  std::size_t name_bytes;
  std::size_t cubin_bytes;

  /// One to a line.
  const char* names() const { return reinterpret_cast<const char*>(this + 1); }
  const char* cubin() const { return names() + name_bytes; }
};

/// Each binary's module, by the binary's name. There are none if the library was built without
/// NVRTC.
const std::map<std::string_view, const PackedModule*>& embedded_kernels();

}  // namespace tilewise::jit
