#pragma once

#include "ops/family.hpp"

namespace tilewise::attention {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. A depth is 16 of a head's elements, and a strip 8 rows. bench/costs.cpp fits
// them.
// clang-format off
#define TILEWISE_ATTENTION_COSTS(X) \
  X(start_us, 1.893) \
  X(crowded_us, 0.08266) \
  X(block_start_ns, 0.6916) \
  X(pass_us, 0.4753) \
  X(step_instructions, 167.9) \
  X(depth_instructions, 17.41) \
  X(strip_instructions, 73.48) \
  X(cell_instructions, 14.91) \
  X(lone_cycles, 1.947) \
  X(ring_latencies, 1.399) \
  X(feed_bytes_per_cycle, 46.06) \
  X(l2_share, 2.004) \
  X(dram_share, 0.8813) \
  X(reread_share, 0.1157) \
  X(turnover_us, 2.722) \
  X(merge_cycles, 505) \
  X(merge_warp_cycles, 169.5) \
  X(cluster_us, 0.4253) \
  X(cluster_block_us, 0.03546) \
  X(parts_us, 0.8639) \
  X(part_us, 0.1421) \
  X(overlap_loss, 0.8449)
// clang-format on

struct Costs {
  TILEWISE_ATTENTION_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::attention
