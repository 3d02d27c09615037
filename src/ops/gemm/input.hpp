#pragma once

#include "ops/gemm/cutlass/estimate.hpp"
#include "ops/gemm/estimate.hpp"
#include "ops/gemm/triton/estimate.hpp"

namespace tilewise::selection {

/// A legal kernel of any family, and what it would make the hardware do on one workload. Training
/// and selection must describe a kernel alike, so both go through these constructors.
struct RankerInput {
  /// A native kernel.
  RankerInput(const gemm::KernelTraits& traits, const Estimate& counts);
  RankerInput(const cutlass::Candidate& candidate, const cutlass::Estimate& counts);
  RankerInput(const triton::Candidate& candidate, const triton::Estimate& counts);

  /// With the configuration as it was written.
  gemm::KernelTraits kernel;
  Estimate estimate;
  /// The kernel shares k between blocks through global memory.
  bool stream_k = false;
  /// The family's static estimate for a thread, never a compiler's figure.
  int spilled_registers = 0;

  /// The real width of the bands of tiles, and the clusters' tiles with any that pad those.
  int band = 1;
  double tiles = 0;
  /// The blocks that share a tile's k.
  double peers = 1;
  /// The tiles or parts of tiles that the busiest cluster takes, and its steps along k in all.
  double turns = 0;
  double steps = 0;
  /// Partial sums that the whole launch passes between blocks.
  double reduction_bytes = 0;
};

}  // namespace tilewise::selection
