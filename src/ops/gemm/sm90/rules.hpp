#pragma once

// Our Hopper kernel: which configurations are legal, and what each one is.

#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::sm90 {

using native::binary_of;
using native::max_cluster_size;
using native::SharedLayout;

inline bool runs_on(const DeviceDescription& device) { return device.compute_capability == 90; }

/// Why the Hopper kernel can't run the workload, which leaves the second family. Null if it can.
const char* refusal(const Workload& workload, const DeviceDescription& device);

inline bool suits_hopper(const Workload& workload, const DeviceDescription& device) {
  return refusal(workload, device) == nullptr;
}

/// The configuration with all that isn't compiled in set to a default.
Config compiled_part(const Config& config);

/// As kernels/gemm/hopper/block.cuh lays it out.
SharedLayout shared_layout(const kernel::Spec& spec, const Config& config,
                           const DeviceDescription& device);

/// The most stages with which `resident_blocks` blocks fit on an SM. May be less than 2.
int most_stages(const kernel::Spec& spec, int resident_blocks, const DeviceDescription& device,
                int staging_buffers = 1);

/// Why the configuration can't run the workload, or null if it can.
const char* objection(const Workload& workload, const Config& config,
                      const DeviceDescription& device);

/// The part of `objection` that depends on the order of the tiles. Without a persistent kernel, the
/// launch's grid is the tiling.
const char* grid_objection(const Workload& workload, const Config& config);

/// Of a legal configuration.
KernelTraits traits_of(const Workload& workload, const Config& config,
                       const DeviceDescription& device);

/// For one call, of the workload that `plan` was made for.
kernel::HopperParams hopper_params(const native::LaunchPlan& plan, const Call& call);

}  // namespace tilewise::gemm::sm90
