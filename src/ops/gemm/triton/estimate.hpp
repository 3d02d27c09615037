#pragma once

// The hardware estimate of a Triton candidate: the common one, with Triton's occupancy and its way
// of sharing k. The analytical model, the rankers' features and --explain all read it.

#include "ops/gemm/estimate.hpp"
#include "ops/gemm/triton/rules.hpp"

namespace tilewise::selection::triton {

using gemm::triton::Candidate;

struct Estimate {
  gemm::KernelTraits kernel;
  gemm::triton::Resources resources;
  gemm::triton::Launch launch;
  /// Its clusters are the launch's programs, and its steps the longest program's.
  selection::Estimate common;

  double tiles = 0;
  /// The programs that share a shared tile, on average.
  double peers = 1;
  /// FP32 partial sums that are written, and as many read.
  double part_bytes = 0;
};

/// Of a legal candidate.
Estimate estimate(const gemm::Workload& workload, const Candidate& candidate,
                  const DeviceDescription& device);

}  // namespace tilewise::selection::triton
