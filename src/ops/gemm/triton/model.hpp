#pragma once

// The hardware estimate of a Triton candidate, which adds Triton's occupancy and its way of sharing
// k to the common one, and its analytical model. docs/triton.md explains the terms.

#include "ops/gemm/family.hpp"
#include "ops/gemm/triton/costs.hpp"
#include "ops/gemm/triton/rules.hpp"

namespace tilewise::gemm::triton {

struct Work {
  KernelTraits kernel;
  Resources resources;
  Launch launch;
  /// Its clusters are the launch's programs, and its steps the longest program's.
  Estimate common;

  double tiles = 0;
  /// The programs that share a shared tile, on average.
  double peers = 1;
  /// FP32 partial sums that are written, and as many read.
  double part_bytes = 0;
};

/// Of a legal candidate.
Work work_of(const Workload& workload, const Candidate& candidate, const DeviceDescription& device);

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Candidate& candidate, const Work& work,
                   const DeviceDescription& device, const Costs& costs);

Kernel kernel_of(const Candidate& candidate);
Candidate candidate_of(const Kernel& kernel);

}  // namespace tilewise::gemm::triton
