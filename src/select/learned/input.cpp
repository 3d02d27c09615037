#include "select/learned/input.hpp"

namespace tilewise::selection {

RankerInput::RankerInput(const gemm::KernelTraits& traits, const Estimate& counts)
    : kernel(traits),
      estimate(counts),
      band(traits.config.swizzle),
      tiles(counts.clusters),
      peers(traits.config.split_k),
      turns(counts.waves),
      steps(counts.waves * counts.steps),
      reduction_bytes(counts.reduction_bytes * counts.blocks()) {}

RankerInput::RankerInput(const cutlass::Candidate& candidate, const cutlass::Estimate& counts)
    : kernel(counts.kernel),
      estimate(counts.common),
      stream_k(candidate.stream_k),
      spilled_registers(counts.resources.spilled_registers),
      band(counts.work.swizzle),
      tiles(counts.work.tiles),
      peers(counts.work.peers),
      turns(counts.work.waves),
      steps(counts.work.steps),
      reduction_bytes(counts.work.reduction_bytes) {
  kernel.config.split_k = candidate.config.split_k;
  if (candidate.config.persistent) kernel.config.swizzle = candidate.config.swizzle;
}

}  // namespace tilewise::selection
