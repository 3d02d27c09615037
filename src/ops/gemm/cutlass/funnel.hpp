#pragma once

// Selection from the whole CUTLASS space is a funnel. The analytical model rates each undominated
// tiling, then varies the leaders' settings one at a time.

#include "ops/gemm/cutlass/model.hpp"

namespace tilewise::gemm::cutlass {

/// Whether a candidate may be picked.
using Filter = std::function<bool(const Candidate&, const Estimate&)>;

/// About a hundred distinct candidates: the best few of each leading tiling, in no order. It is
/// empty if nothing is legal and admitted.
std::vector<Rated> shortlist(const Workload& workload, const DeviceDescription& device,
                             const Filter& admits);

/// The `count` that are predicted to be fastest of the whole space, in order. It takes half a
/// second.
std::vector<Rated> scan(const Workload& workload, const DeviceDescription& device,
                        const Filter& admits, std::size_t count);

}  // namespace tilewise::gemm::cutlass
