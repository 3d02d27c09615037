// Usage: pack_kernels PACK CACHE
// Compiles the built-in kits into the file that src/jit/embedded.cpp includes.

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/math.hpp"
#include "base/parallel.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/embedded.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/sm90/kit.hpp"

namespace tilewise {
namespace {

std::string packed(const gemm::native::Binary& binary, const cuda::CompileCache& cache) {
  std::string cubin = cache.get(gemm::native::compile_request(binary, 90)).cubin;
  cubin.resize(round_up(cubin.size(), alignof(jit::PackedKernel)));
  jit::PackedKernel header{.bytes = cubin.size()};
  gemm::native::kernel_name(binary).copy(header.name, sizeof(header.name) - 1);
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + cubin;
}

std::string pack(const cuda::CompileCache& cache) {
  if (!cuda::has_nvrtc()) {
    warn("there is no NVRTC, so no kernels are built in; each will be compiled on first use");
    return "";
  }
  std::vector<gemm::native::Binary> binaries;
  for (const gemm::sm90::Kit& kit : gemm::sm90::built_in_kits()) {
    for (const Config& config : kit.binaries) {
      binaries.push_back(gemm::native::binary_of(kit.form, config));
    }
  }
  std::vector<std::string> parts(binaries.size());
  parallel_for(parts.size(), [&](std::size_t i) { parts[i] = packed(binaries[i], cache); });
  std::string whole;
  for (const std::string& part : parts) whole += part;
  return whole;
}

}  // namespace
}  // namespace tilewise

int main(int count, char** arguments) try {
  if (count != 3) throw tilewise::Error("usage: pack_kernels PACK CACHE");
  tilewise::write_file(arguments[1], tilewise::pack(tilewise::cuda::CompileCache(arguments[2])));
} catch (const std::exception& error) {
  tilewise::warn("{}", error.what());
  return 1;
}
