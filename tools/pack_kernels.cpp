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

/// The binary's PTX, ready to join others'. `prefix` keeps its C++ symbols apart from theirs.
///
/// NVRTC keeps each constexpr variable as a global, and the driver sets each up by itself. Without
/// them the machine code is the same, and loads in 17 µs instead of 270.
std::string ptx_of(cuda::CompileRequest request, std::string_view prefix,
                   const cuda::CompileCache& cache) {
  request.stops_at_ptx = true;
  const std::string module = cache.get(request).cubin;
  const std::string_view ptx = module.c_str() + module.find('\n', module.find(".address_size"));
  std::string kept;
  for (const std::string_view line : split(ptx, '\n')) {
    if (!is_unused_global(line, ptx)) kept += fmt::format("{}\n", line);
  }
  for (auto at = kept.find("_Z"); at != std::string::npos;
       at = kept.find("_Z", at + prefix.size() + 1))
    kept.insert(at, prefix);
  return kept;
}

std::string packed(std::string names, std::string cubin) {
  names.resize(round_up(names.size() + 1, alignof(jit::PackedModule)));
  cubin.resize(round_up(cubin.size(), alignof(jit::PackedModule)));
  const jit::PackedModule header{names.size(), cubin.size()};
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + names + cubin;
}

/// The binaries that share a module.
using Group = std::vector<cuda::CompileRequest>;

/// NVRTC assembles PTX only as inline assembly, so that ends one unused function and starts
/// another.
std::string packed(const Group& group, const cuda::CompileCache& cache) {
  std::vector<std::string> names;
  std::string source =
      "__device__ __noinline__ __attribute__((used)) void before() {\n"
      "asm volatile(R\"ptx(ret; }\n";
  for (const cuda::CompileRequest& request : group) {
    names.push_back(std::filesystem::path(request.name).stem());
    source += ptx_of(request, fmt::format("of{}", names.size()), cache);
  }
  source += ".func after() {)ptx\"); }\n";
  const cuda::CompileRequest whole{
      .name = group.front().name, .source = source, .architecture = group.front().architecture};
  return packed(join(names, "\n"), cache.get(whole).cubin);
}

/// The kits of the GEMMs with those input types. Start-up pays for each module, so they share a
/// few. A binary's name decides which, so that a change to one leaves most in the cache.
std::vector<Group> gemm_groups(std::span<const DType> types) {
  constexpr std::size_t modules_per_family = 64;
  std::map<std::pair<std::string_view, std::size_t>, Group> by_key;
  for (const gemm::native::Binary& binary : gemm::sm90::built_in_binaries()) {
    if (std::ranges::count(types, binary.spec.input) == 0) continue;
    const std::size_t hash = std::hash<std::string>{}(gemm::native::kernel_name(binary));
    by_key[{binary.family->facts.name, hash % modules_per_family}].push_back(
        gemm::native::compile_request(binary, 90));
  }
  std::vector<Group> groups;
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  return groups;
}

/// Each has a module to itself, since their kernels' names may be the same.
void append_small_kernels(std::vector<Group>& groups) {
  for (const ops::Family* family : ops::families()) {
    const auto* small = dynamic_cast<const ops::SmallFamily*>(family);
    if (small == nullptr) continue;
    for (const ops::Job& job : small->binaries()) groups.push_back({small->request(job)});
  }
  std::vector<ops::FixedKernel> fixed{weights::step_kernel()};
  std::ranges::copy(fp8::kernels(), std::back_inserter(fixed));
  std::ranges::copy(experts::modules(), std::back_inserter(fixed));
  for (const auto& [name, source] : fixed) groups.push_back({ops::small_request(name, source, 90)});
}

std::string pack(const cuda::CompileCache& cache, std::span<char*> names) {
  std::vector<DType> types;
  for (const char* name : names) types.push_back(gemm::parse_name<DType>(name, "a built-in type"));
  if (!cuda::has_nvrtc()) {
    warn("there is no NVRTC, so no kernels are built in; each will be compiled on first use");
    return "";
  }
  std::vector<Group> groups = gemm_groups(types);
  append_small_kernels(groups);
  std::vector<std::string> parts(groups.size());
  parallel_for(parts.size(), [&](std::size_t i) { parts[i] = packed(groups[i], cache); });
  const cuda::CompileRequest for_probing{.source = R"(extern "C" __global__ void empty() {})",
                                         .architecture = "sm_90"};
  std::string whole = packed("empty", cache.get(for_probing).cubin);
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
