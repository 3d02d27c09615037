#pragma once

#include "ops/family.hpp"

namespace tilewise::gemm::mma {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. bench/costs.cpp fits them beside the Hopper kernel's predictions.
// clang-format off
#define TILEWISE_MMA_COSTS(X) \
  X(mma_start_us, 0.08893) \
  X(mma_ragged_start_us, 0.2554) \
  X(mma_block_start_ns, 1.328) \
  X(mma_tensor_share, 0.8204) \
  X(mma_shared_cycles, 5.94) \
  X(mma_ragged_shared_cycles, 15.83) \
  X(mma_step_instructions, 114.7) \
  X(mma_copy_instructions, 7.762) \
  X(mma_ragged_instructions, 85.58) \
  X(mma_widening_instructions, 16.42) \
  X(mma_tile_instructions, 242.1) \
  X(mma_sum_instructions, 0.928) \
  X(mma_send_instructions, 3.432) \
  X(mma_lone_cycles, 2.258) \
  X(mma_lone_tile_cycles, 11.97) \
  X(mma_depth_cycles, 26.35) \
  X(mma_slices_cycles, 663.2) \
  X(mma_feed_bytes_per_cycle, 81.39) \
  X(mma_request_cycles, 1.613) \
  X(mma_store_bytes_per_cycle, 34.27) \
  X(mma_row_cycles, 1.22) \
  X(mma_ends_cycles, 10.77) \
  X(mma_ring_latencies, 2.551) \
  X(mma_wave_latencies, 0.2551) \
  X(mma_l2_share, 5.337) \
  X(mma_dram_share, 0.8702) \
  X(mma_write_weight, 0.9472) \
  X(mma_short_write_penalty, 0.08976) \
  X(mma_sm_overlap_loss, 2.853) \
  X(mma_overlap_loss, 1.113) \
  X(mma_scalar_start_us, 0.5471) \
  X(mma_scalar_element_instructions, 18.4) \
  X(mma_scalar_round_instructions, 171.9) \
  X(mma_scalar_unit_instructions, 121.5) \
  X(mma_scalar_line_cycles, 0.5736) \
  X(mma_scalar_store_cycles, 1.574) \
  X(mma_scalar_sector_cycles, 0.8394) \
  X(mma_scalar_round_latencies, 0.4747) \
  X(mma_scalar_hit_cycles, 902.8) \
  X(mma_scalar_element_cycles, 2235) \
  X(mma_scalar_shuffle_cycles, 74.2) \
  X(mma_scalar_dram_share, 0.8961) \
  X(mma_scalar_overlap_loss, 1.846) \
  X(mma_adding_us, 1.213) \
  X(mma_adding_round_us, 1.268) \
  X(mma_adding_l2_share, 0.3409) \
  X(mma_adding_element_ns, 0.006801)
// clang-format on

struct Costs {
  TILEWISE_MMA_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::gemm::mma
