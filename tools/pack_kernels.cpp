// Usage: pack_kernels PACK CACHE TYPE...
// Compiles the built-in kernels into the file that src/jit/embedded.cpp includes.

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/math.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/embedded.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/sm90/kit.hpp"
#include "ops/moe/kernels.hpp"
#include "ops/quantize/fp8.hpp"
#include "ops/quantize/weights.hpp"
#include "ops/registry.hpp"
#include "ops/small/family.hpp"

namespace tilewise {
namespace {

/// Whether the line declares a global that the rest of the PTX never names.
bool is_unused_global(std::string_view line, std::string_view ptx) {
  if (!line.starts_with(".global")) return false;
  const std::string_view declarator = trim(line.substr(0, line.find_first_of("[=;")));
  const std::string_view name = declarator.substr(declarator.rfind(' ') + 1);
  return ptx.find(name) == ptx.rfind(name);
}

/// NVRTC keeps each constexpr variable as a global, and the driver sets each up by itself. Without
/// them the machine code is the same, and loads in 17 µs instead of 270.
///
/// NVRTC assembles PTX only as inline assembly, so that ends one unused function and starts
/// another.
std::string without_unused_globals(cuda::CompileRequest request, const cuda::CompileCache& cache) {
  request.stops_at_ptx = true;
  const std::string module = cache.get(request).cubin;
  const std::size_t header_end = module.find('\n', module.find(".address_size"));
  const std::string_view ptx = module.c_str() + header_end;
  std::string source =
      "__device__ __noinline__ __attribute__((used)) void before() {\n"
      "asm volatile(R\"ptx(ret; }\n";
  for (const std::string_view line : split(ptx, '\n')) {
    if (!is_unused_global(line, ptx)) source += fmt::format("{}\n", line);
  }
  source += ".func after() {)ptx\"); }\n";
  return cache.get({.name = request.name, .source = source, .architecture = request.architecture})
      .cubin;
}

std::string packed(std::string_view name, int shelf, std::string cubin) {
  cubin.resize(round_up(cubin.size(), alignof(jit::PackedKernel)));
  jit::PackedKernel header{.shelf = shelf, .bytes = cubin.size()};
  name.copy(header.name, sizeof(header.name) - 1);
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + cubin;
}

struct Shelved {
  cuda::CompileRequest request;
  int shelf = jit::usual_shelf;
};

/// Any program may need a plain product or a bias. What models fuse has a shelf for each type.
int shelf_of(const kernel::Spec& spec) {
  const bool is_usual = !spec.packed() && spec.grouping == Grouping::none && !spec.folds_norm &&
                        spec.activation == Activation::none && !spec.adds_c;
  return is_usual ? jit::usual_shelf : 1 + static_cast<int>(spec.input);
}

/// The kits of the GEMMs with those input types, and all the small kernels.
std::vector<Shelved> built_in_requests(std::span<const DType> types) {
  std::vector<Shelved> requests;
  for (const gemm::native::Binary& binary : gemm::sm90::built_in_binaries()) {
    if (std::ranges::count(types, binary.spec.input) != 0)
      requests.push_back({gemm::native::compile_request(binary, 90), shelf_of(binary.spec)});
  }
  for (const ops::Family* family : ops::families()) {
    const auto* small = dynamic_cast<const ops::SmallFamily*>(family);
    if (small == nullptr) continue;
    for (const ops::Job& job : small->binaries()) requests.push_back({small->request(job)});
  }
  std::vector<ops::FixedKernel> fixed{weights::step_kernel()};
  std::ranges::copy(fp8::kernels(), std::back_inserter(fixed));
  std::ranges::copy(experts::modules(), std::back_inserter(fixed));
  for (const auto& [name, source] : fixed)
    requests.push_back({ops::small_request(name, source, 90)});
  return requests;
}

std::string pack(const cuda::CompileCache& cache, std::span<char*> names) {
  std::vector<DType> types;
  for (const char* name : names) types.push_back(gemm::parse_name<DType>(name, "a built-in type"));
  if (!cuda::has_nvrtc()) {
    warn("there is no NVRTC, so no kernels are built in; each will be compiled on first use");
    return "";
  }
  const std::vector<Shelved> requests = built_in_requests(types);
  std::vector<std::string> parts(requests.size());
  parallel_for(parts.size(), [&](std::size_t i) {
    const auto& [request, shelf] = requests[i];
    parts[i] = packed(std::filesystem::path(request.name).stem().native(), shelf,
                      without_unused_globals(request, cache));
  });
  const cuda::CompileRequest for_probing{.source = R"(extern "C" __global__ void empty() {})",
                                         .architecture = "sm_90"};
  std::string whole = packed("empty", jit::usual_shelf, cache.get(for_probing).cubin);
  for (const std::string& part : parts) whole += part;
  return whole;
}

}  // namespace
}  // namespace tilewise

int main(int count, char** arguments) try {
  if (count < 3) throw tilewise::Error("usage: pack_kernels PACK CACHE TYPE...");
  tilewise::write_file(arguments[1], tilewise::pack(tilewise::cuda::CompileCache(arguments[2]),
                                                    {arguments + 3, arguments + count}));
} catch (const std::exception& error) {
  tilewise::warn("{}", error.what());
  return 1;
}
