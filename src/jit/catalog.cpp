#include "jit/catalog.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "jit/embedded.hpp"
#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/sm90/kit.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::jit {
namespace {

namespace fs = std::filesystem;
namespace native = gemm::native;

std::atomic<std::uint64_t> compiles = 0;

/// A change to the source starts a new list.
fs::path catalog_folder(const DeviceDescription& device) {
  static const std::string source = native::source_key();
  return cuda::compile_cache().folder() / "gemm" /
         fmt::format("sm{}-{}", device.compute_capability, source);
}

fs::path form_folder(const gemm::Workload& workload, const DeviceDescription& device) {
  return catalog_folder(device) / native::kernel_name(native::binary_of(workload, {}));
}

/// None if the folder is missing or can't be read.
std::vector<fs::path> files_in(const fs::path& folder) {
  if (cuda::compile_cache().folder().empty()) return {};
  std::error_code ignored;
  std::vector<fs::path> files(fs::directory_iterator(folder, ignored), {});
  std::ranges::sort(files);
  return files;
}

cuda::CompileRequest request_for(const gemm::Workload& workload, const Config& config,
                                 const DeviceDescription& device) {
  return native::compile_request(native::binary_of(workload, config), device.compute_capability);
}

void add_to_catalog(const gemm::Workload& workload, const Config& config,
                    const DeviceDescription& device) {
  if (!cuda::compile_cache().folder().empty()) {
    // If this fails the cache can't be written, which the cache has reported.
    const fs::path folder = form_folder(workload, device);
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    std::ofstream(folder / gemm::csv_cells(gemm::sm90::compiled_part(config)))
        << native::kernel_name(native::binary_of(workload, config)) << '\n'
        << cuda::cache_key(request_for(workload, config, device)) << '\n';
  }
  ++compiles;
}

bool is_embedded(const gemm::Workload& workload, const Config& config) {
  return embedded_kernels().contains(native::kernel_name(native::binary_of(workload, config)));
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
  // The second family's serve alignments that have no built-in kit too.
  std::vector<Config> configs = gemm::mma::binaries(workload.problem);
  for (const gemm::sm90::Kit& kit : gemm::sm90::built_in_kits()) {
    if (gemm::sm90::has_same_form(kit.form, workload)) configs = kit.binaries;
  }
  std::erase_if(configs, [&](const Config& config) { return !is_embedded(workload, config); });
  for (const fs::path& entry : files_in(form_folder(workload, device))) {
    try {
      const Config config = gemm::parse_config(entry.filename().native());
      if (!is_embedded(workload, config)) configs.push_back(config);
    } catch (const InputError&) {
      continue;  // Not ours: copying tools leave files of their own.
    }
  }
  return configs;
}

std::vector<CachedKernel> latest_kernels(const DeviceDescription& device, std::size_t count) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::path& form : files_in(catalog_folder(device))) {
    std::error_code ignored;
    for (const fs::path& entry : files_in(form)) {
      entries.emplace_back(fs::last_write_time(entry, ignored), entry);
    }
  }
  std::ranges::sort(entries, std::greater());
  entries.resize(std::min(count, entries.size()));

  std::vector<CachedKernel> kernels;
  for (const auto& [time, entry] : entries) {
    std::string name;
    std::string key;
    if (!(std::ifstream(entry) >> name >> key)) continue;
    if (auto found = cuda::compile_cache().find(key)) {
      kernels.push_back({name, std::move(found->cubin)});
    }
  }
  return kernels;
}

}  // namespace tilewise::jit
