#pragma once

// The hardware estimate of a CUTLASS candidate: the common one, and what CUTLASS's tile schedulers
// make of it. The analytical model, the rankers' features and --explain all read it.

#include "ops/gemm/cutlass/rules.hpp"
#include "ops/gemm/estimate.hpp"

namespace tilewise::selection::cutlass {

using gemm::cutlass::Candidate;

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
  gemm::KernelTraits kernel;
  gemm::cutlass::Resources resources;
  /// As if each block summed all of k, with the bands' real width and no padding to them.
  selection::Estimate common;
  Work work;
};

/// Of a legal candidate.
Estimate estimate(const gemm::Workload& workload, const Candidate& candidate,
                  const DeviceDescription& device);

}  // namespace tilewise::selection::cutlass
