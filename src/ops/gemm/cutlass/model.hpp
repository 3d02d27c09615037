#pragma once

// The hardware estimate of a CUTLASS candidate, which adds what the tile schedulers make of the
// common one, and its analytical model. docs/cutlass.md explains the terms.

#include "ops/gemm/cutlass/costs.hpp"
#include "ops/gemm/cutlass/rules.hpp"
#include "ops/gemm/family.hpp"

namespace tilewise::gemm::cutlass {

/// How the scheduler deals out the work. A unit is what a cluster takes at a time: a tile for each
/// of its blocks, or a part of their k.
struct Work {
  /// The bands' real width. CUTLASS narrows them on small problems.
  int swizzle = 1;
  /// Clusters' tiles, with those that pad both axes to whole bands. These run too, on zeros.
  double tiles = 0;
  /// The tiles whose k is shared out, and among how many units each, on average.
  double shared_tiles = 0;
  double peers = 1;

  double units = 0;
  /// The units of the busiest cluster, and the steps along k that it takes in all of them.
  double waves = 0;
  double steps = 0;
  /// The share of the resident clusters' time that has work.
  double balance = 1;

  /// FP32 partial sums: the workspace, and the bytes that pass to and from it.
  double workspace_bytes = 0;
  double reduction_bytes = 0;
};

struct Estimate {
  KernelTraits kernel;
  Resources resources;
  /// As if each block summed all of k, with the bands' real width and no padding to them.
  gemm::Estimate common;
  Work work;
};

/// Of a legal candidate.
Estimate estimate(const Workload& workload, const Candidate& candidate,
                  const DeviceDescription& device);

Footprint footprint_of(const Candidate& candidate, const Estimate& estimate);

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Candidate& candidate, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs);

inline Kernel kernel_of(const Candidate& candidate) {
  return gemm::kernel_of(candidate.config, candidate.stream_k ? 1 : 0);
}
inline Candidate candidate_of(const Kernel& kernel) {
  return {config_of(kernel), extra_of(kernel) != 0};
}

inline Rated rate(const Problem& problem, const Candidate& candidate, const Estimate& estimate,
                  const DeviceDescription& device) {
  static constexpr Costs fitted;
  return {kernel_of(candidate), predict(problem, candidate, estimate, device, fitted)};
}

}  // namespace tilewise::gemm::cutlass
