#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cuda/nvrtc.hpp"
#include "measure/kernel_spec.hpp"
#include "store/results.hpp"

namespace tilewise {

/// What a GPU allows a launch, by which a compiled kernel is judged without running it.
struct CudaLimits {
  int compute_capability = 0;
  std::int64_t shared_bytes_per_sm = 0;

  std::string architecture() const;
  /// Why no kernel could be launched so, if none could.
  std::optional<std::string> obstacle(const LaunchShape& shape,
                                      const cuda::KernelResources& kernel = {}) const;
  /// Its registers, shared memory, spills and occupancy.
  Metrics resources(const LaunchShape& shape, const cuda::KernelResources& kernel) const;
};

std::int64_t dynamic_shared_bytes(const LaunchShape& shape);

}  // namespace tilewise
