#pragma once

#include "ops/family.hpp"

namespace tilewise::norm {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. bench/costs.cpp fits them.
// clang-format off
#define TILEWISE_NORM_COSTS(X) \
  X(start_us, 0.8108) \
  X(block_start_ns, 0.3292) \
  X(load_latencies, 1.509) \
  X(unit_cycles, 186.1) \
  X(shuffle_cycles, 44.78) \
  X(barrier_cycles, 34.13) \
  X(warp_instructions, 4.803) \
  X(unit_instructions, 66.93) \
  X(round_instructions, 35.56) \
  X(feed_bytes_per_cycle, 195.6) \
  X(dram_share, 0.9133) \
  X(absorbed_share, 0.02719) \
  X(overlap_loss, 2.664)
// clang-format on

struct Costs {
  TILEWISE_NORM_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::norm
