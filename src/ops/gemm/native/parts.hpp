#pragma once

// Split-K over the whole GPU, for a kernel of any of our families: kernels/gemm/parts.cuh.

#include <vector>

#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::native {

/// Its pointer is left null.
kernel::Parts lay_out_parts(const Problem& problem, int parts);

/// 0 for a configuration whose k is in one part.
std::size_t workspace_bytes(const Problem& problem, const Config& config);

/// Why k can't be cut into the configuration's parts, or null if it can.
const char* parts_objection(const Workload& workload, const Config& config);

/// The counts of parts that are worth rating, where so many clusters take one part and `resident`
/// blocks fit on an SM. None is 1.
std::vector<int> part_counts(const Workload& workload, const DeviceDescription& device,
                             const Config& config, std::int64_t clusters, int resident);

/// What the first kernel does, as a batch of shorter problems with FP32 results and k in one part.
/// That is how it is estimated. With one part, these are the arguments.
std::pair<Workload, Config> as_batch(Workload workload, Config config);

/// The footprint of the whole, from that batch's.
Footprint with_parts(Footprint batch, const Config& config);

/// With `slots` elements to a block. They lie along n unless `along_m`.
kernel::ElementOrder element_order(const Problem& problem, int slots, bool along_m);

/// The elements that a block of the second kernel takes at a time.
int adding_slots(const Problem& problem, int parts, const DeviceDescription& device);

}  // namespace tilewise::gemm::native
