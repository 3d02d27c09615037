#include "jit/embedded.hpp"

asm(".pushsection .rodata\n"
    ".balign 16\n"
    "tilewise_pack: .incbin \"" TILEWISE_KERNEL_PACK
    "\"\n"
    "tilewise_pack_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char tilewise_pack[], tilewise_pack_end[];

namespace tilewise::jit {

const std::map<std::string_view, const PackedKernel*>& embedded_kernels() {
  static const auto kernels = [] {
    std::map<std::string_view, const PackedKernel*> all;
    for (const char* at = tilewise_pack; at < tilewise_pack_end;) {
      const auto& kernel = *reinterpret_cast<const PackedKernel*>(at);
      all[kernel.name] = &kernel;
      at += sizeof(kernel) + kernel.bytes;
    }
    return all;
  }();
  return kernels;
}

}  // namespace tilewise::jit
