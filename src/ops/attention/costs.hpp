#pragma once

#include "ops/family.hpp"

namespace tilewise::attention {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. A depth is 16 of a head's elements, and a strip 8 rows. bench/costs.cpp fits
// them.
// clang-format off
#define TILEWISE_ATTENTION_COSTS(X) \
  X(start_us, 1.519) \
  X(crowded_us, 0.1038) \
  X(block_start_ns, 0.9884) \
  X(pass_us, 0.6774) \
  X(step_instructions, 115.3) \
  X(depth_instructions, 24.55) \
  X(strip_instructions, 78.07) \
  X(cell_instructions, 4.756) \
  X(lone_cycles, 2.258) \
  X(ring_latencies, 1.237) \
  X(feed_bytes_per_cycle, 75.53) \
  X(l2_share, 1.78) \
  X(dram_share, 0.899) \
  X(reread_share, 0.09285) \
  X(turnover_us, 2.651) \
  X(merge_cycles, 221.6) \
  X(merge_warp_cycles, 148.4) \
  X(cluster_us, 0.456) \
  X(cluster_block_us, 0.01236) \
  X(parts_us, 1.209) \
  X(part_us, 0.04002) \
  X(overlap_loss, 1.039)
// clang-format on

struct Costs {
  TILEWISE_ATTENTION_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::attention
