#pragma once

// Which GEMM kernels the compile cache holds. The cache itself can only be asked about one kernel
// at a time, so each compile also leaves a small file here, named after its configuration.

#include <vector>

#include "cuda/compile_cache.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::jit {

/// Compiles the configuration's binary unless it is cached, and lists it.
cuda::CompiledKernel compile_config(const gemm::Workload& workload, const Config& config,
                                    const DeviceDescription& device);

/// The same, for a caller whose aim is to fill the cache. Throws Error if that can't be written.
void keep_config(const gemm::Workload& workload, const Config& config,
                 const DeviceDescription& device);

/// One configuration for each embedded or cached binary of the workload's form. Only what is
/// compiled in counts, so they need not be legal as they stand.
std::vector<Config> compiled_configs(const gemm::Workload& workload,
                                     const DeviceDescription& device);

struct CachedKernel {
  std::string name;
  std::string cubin;
};

/// Those of every form that were listed last, up to `count`.
std::vector<CachedKernel> latest_kernels(const DeviceDescription& device, std::size_t count);

/// Changes whenever `compile_config` has ended, and so may have added a kernel.
std::uint64_t compile_count();

}  // namespace tilewise::jit
