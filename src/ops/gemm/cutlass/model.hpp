#pragma once

// The hardware estimate of a CUTLASS candidate, which adds what the tile schedulers make of the
// common one, and its analytical model. docs/cutlass.md explains the terms.

#include "ops/gemm/cutlass/costs.hpp"
#include "ops/gemm/cutlass/rules.hpp"
#include "ops/gemm/family.hpp"

namespace tilewise::gemm::cutlass {

/// Its `estimate` is as if each block summed all of k, with the bands' real width and no padding to
/// them. The tiles that pad both axes to whole bands run too, on zeros.
struct Work : Footprint {
  Resources resources;
  /// The tiles whose k is shared out.
  double shared_tiles = 0;
  /// A unit is what a cluster takes at a time: a tile for each of its blocks, or a part of their k.
  double units = 0;
  /// Of FP32 partial sums.
  double workspace_bytes = 0;
};

/// Of a legal candidate.
Work work_of(const Workload& workload, const Candidate& candidate, const DeviceDescription& device);

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Work& work, const DeviceDescription& device,
                   const Costs& costs = fitted_costs);

inline Kernel kernel_of(const Candidate& candidate) {
  return gemm::kernel_of(candidate.config, candidate.stream_k ? 1 : 0);
}
inline Candidate candidate_of(const Kernel& kernel) {
  return {config_of(kernel), extra_of(kernel) != 0};
}

}  // namespace tilewise::gemm::cutlass
