#include "ops/gemm/input.hpp"

#include <algorithm>
#include <cmath>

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

RankerInput::RankerInput(const triton::Candidate& candidate, const triton::Estimate& counts)
    : kernel(counts.kernel),
      estimate(counts.common),
      stream_k(candidate.shares_k()),
      spilled_registers(counts.resources.spilled_registers),
      band(static_cast<int>(std::min<std::int64_t>(candidate.group_m, estimate.rows.teams))),
      tiles(counts.tiles),
      // The features multiply these two to count the programs.
      peers(counts.common.clusters / counts.tiles),
      turns(counts.common.waves),
      steps(counts.common.waves * counts.common.steps),
      reduction_bytes(2 * counts.part_bytes) {
  kernel.config.split_k = candidate.split_k;
  kernel.config.swizzle = band;
  estimate.clusters = counts.tiles;
  if (candidate.stream_k && counts.launch.whole_tiles() > 0 && counts.launch.streams > 0) {
    const double whole = static_cast<double>(counts.launch.whole_tiles());
    steps = std::ceil(whole / estimate.resident_clusters) * estimate.steps +
            static_cast<double>(counts.launch.stream_steps);
  }
}

}  // namespace tilewise::selection
