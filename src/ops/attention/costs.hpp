#pragma once

#include "ops/family.hpp"

namespace tilewise::attention {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. A depth is 16 of a head's elements, and a strip 8 rows. bench/costs.cpp fits
// them.
// clang-format off
#define TILEWISE_ATTENTION_COSTS(X) \
  X(start_us, 2.772) \
  X(crowded_us, 0.2301) \
  X(block_start_ns, 0.8093) \
  X(pass_us, 0.5969) \
  X(step_instructions, 132.5) \
  X(depth_instructions, 23.75) \
  X(strip_instructions, 63.82) \
  X(cell_instructions, 5.967) \
  X(lone_cycles, 2.164) \
  X(ring_latencies, 1.149) \
  X(feed_bytes_per_cycle, 74.89) \
  X(l2_share, 3.751) \
  X(dram_share, 0.9609) \
  X(reread_share, 0.1113) \
  X(turnover_us, 2.959) \
  X(merge_cycles, 277.1) \
  X(merge_warp_cycles, 146.5) \
  X(cluster_us, 0.5344) \
  X(cluster_block_us, 0.008961) \
  X(parts_us, 0.4601) \
  X(part_us, 0.06706) \
  X(overlap_loss, 1.068)
// clang-format on

struct Costs {
  TILEWISE_ATTENTION_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::attention
