#include "jit/embedded.hpp"

#include "base/text.hpp"

asm(".pushsection .rodata\n"
    ".balign 16\n"
    "tilewise_pack: .incbin \"" TILEWISE_KERNEL_PACK
    "\"\n"
    "tilewise_pack_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char tilewise_pack[], tilewise_pack_end[];

namespace tilewise::jit {

const std::map<std::string_view, const PackedModule*>& embedded_kernels() {
  static const auto kernels = [] {
    std::map<std::string_view, const PackedModule*> all;
    for (const char* at = tilewise_pack; at < tilewise_pack_end;) {
      const auto& module = *reinterpret_cast<const PackedModule*>(at);
      for (const std::string_view name : split(module.names(), '\n')) all[name] = &module;
      at = module.cubin() + module.cubin_bytes;
    }
    return all;
  }();
  return kernels;
}

}  // namespace tilewise::jit
