#pragma once

#include <vector>

#include "ops/gemm/sm90/space.hpp"

namespace tilewise::gemm::sm90 {

/// The most promising partitions, best first, by the analytical model's leading terms alone. That
/// takes nanoseconds each, where the whole model takes a few hundred.
std::vector<Partition> shortlist(const Workload& workload, const DeviceDescription& device,
                                 std::size_t count);

}  // namespace tilewise::gemm::sm90
