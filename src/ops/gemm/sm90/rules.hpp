#pragma once

// Our own kernels: which configurations are legal, and what each one is.

#include <optional>

#include "device/description.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/kernel_traits.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm::sm90 {

constexpr int max_cluster_size = 8;

/// One compiled kernel. Sizes, stages, cluster shape and tile order are run-time
/// values, so many configurations share it.
struct Binary {
  kernel::Spec spec;
  bool portable = false;

  bool operator==(const Binary&) const = default;
};

/// Why the Hopper kernel can't run the workload, which leaves the portable one. Null if it can.
const char* hopper_objection(const Workload& workload, const DeviceDescription& device);

inline bool suits_hopper(const Workload& workload, const DeviceDescription& device) {
  return hopper_objection(workload, device) == nullptr;
}

/// It need not be legal.
Binary binary_of(const Workload& workload, const Config& config);

/// The configuration with all that isn't compiled in set to a default.
Config compiled_part(const Config& config);

/// Offsets and sizes in bytes, as kernels/gemm/hopper/block.cuh lays shared memory out.
struct SharedLayout {
  int side_offset = 0;
  int scratch_offset = 0;
  int staging_buffers = 0;
  int bytes = 0;
};

SharedLayout shared_layout(const kernel::Spec& spec, const Config& config,
                           const DeviceDescription& device);

/// The most stages with which `resident_blocks` blocks fit on an SM. May be less than 2.
int most_stages(const kernel::Spec& spec, int resident_blocks, const DeviceDescription& device);

/// Why the configuration can't run the workload, or null if it can.
const char* objection(const Workload& workload, const Config& config,
                      const DeviceDescription& device);

/// The part of `objection` that depends on the order of the tiles. Without a persistent kernel, the
/// launch's grid is the tiling.
const char* grid_objection(const Workload& workload, const Config& config);

/// Whether the launch does without overlapping the kernel before it. On an idle GPU, consecutive
/// blocks become neighbours and have their loads merged, which a long kernel gains more from.
bool starts_on_idle_gpu(const Problem& problem, const Config& config);

/// Of a legal configuration.
KernelTraits traits_of(const Workload& workload, const Config& config,
                       const DeviceDescription& device);

}  // namespace tilewise::gemm::sm90

namespace tilewise::gemm::native {
using namespace sm90;
}
