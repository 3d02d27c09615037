#include "jit/catalog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "ops/gemm/sm90/source.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::jit {
namespace {

namespace native = gemm::native;

std::atomic<std::uint64_t> compiles = 0;

/// Named by the cache key of a tile-less kernel, so that a change to the source starts a new list.
std::filesystem::path catalog_folder(const gemm::Workload& workload,
                                     const DeviceDescription& device) {
  const std::string key = cuda::cache_key(
      native::compile_request(native::binary_of(workload, {}), device.compute_capability));
  return cuda::compile_cache().folder() / "gemm" /
         fmt::format("sm{}-{}", device.compute_capability, key);
}

cuda::CompileRequest request_for(const gemm::Workload& workload, const Config& config,
                                 const DeviceDescription& device) {
  return native::compile_request(native::binary_of(workload, config), device.compute_capability);
}

void add_to_catalog(const gemm::Workload& workload, const Config& config,
                    const DeviceDescription& device) {
  if (!cuda::compile_cache().folder().empty()) {
    // If this fails the cache can't be written, which the cache has reported.
    const std::filesystem::path folder = catalog_folder(workload, device);
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    const std::ofstream entry(folder / gemm::csv_cells(native::compiled_part(config)));
  }
  ++compiles;
}

}  // namespace

std::uint64_t compile_count() { return compiles; }

cuda::CompiledKernel compile_config(const gemm::Workload& workload, const Config& config,
                                    const DeviceDescription& device) {
  cuda::CompiledKernel compiled = cuda::compile_cache().get(request_for(workload, config, device));
  add_to_catalog(workload, config, device);
  return compiled;
}

void keep_config(const gemm::Workload& workload, const Config& config,
                 const DeviceDescription& device) {
  cuda::compile_cache().keep(request_for(workload, config, device));
  add_to_catalog(workload, config, device);
}

std::vector<Config> compiled_configs(const gemm::Workload& workload,
                                     const DeviceDescription& device) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(catalog_folder(workload, device), ignored)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  std::vector<Config> configs;
  for (const std::string& name : names) {
    try {
      configs.push_back(gemm::parse_config(name));
    } catch (const InputError&) {
      continue;  // Not ours: copying tools leave files of their own.
    }
  }
  return configs;
}

}  // namespace tilewise::jit
