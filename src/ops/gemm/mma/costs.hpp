#pragma once

#include "ops/family.hpp"

namespace tilewise::gemm::mma {

// X(name, value). Cycles are an SM's, and instructions a warp's; a share multiplies the rate that
// the device gives. bench/costs.cpp fits them beside the Hopper kernel's predictions.
// clang-format off
#define TILEWISE_MMA_COSTS(X) \
  X(mma_start_us, 0.08245) \
  X(mma_ragged_start_us, 0.2545) \
  X(mma_block_start_ns, 1.358) \
  X(mma_tensor_share, 0.8334) \
  X(mma_shared_cycles, 5.923) \
  X(mma_ragged_shared_cycles, 14.97) \
  X(mma_step_instructions, 110.7) \
  X(mma_copy_instructions, 6.721) \
  X(mma_ragged_instructions, 81.9) \
  X(mma_widening_instructions, 15) \
  X(mma_tile_instructions, 248.5) \
  X(mma_sum_instructions, 0.9717) \
  X(mma_send_instructions, 3.963) \
  X(mma_lone_cycles, 2.423) \
  X(mma_lone_tile_cycles, 11.7) \
  X(mma_depth_cycles, 27.41) \
  X(mma_slices_cycles, 672.2) \
  X(mma_feed_bytes_per_cycle, 77.16) \
  X(mma_request_cycles, 1.662) \
  X(mma_store_bytes_per_cycle, 35.7) \
  X(mma_row_cycles, 1.198) \
  X(mma_ends_cycles, 10.77) \
  X(mma_ring_latencies, 2.364) \
  X(mma_wave_latencies, 0.1915) \
  X(mma_l2_share, 6.279) \
  X(mma_dram_share, 0.8707) \
  X(mma_write_weight, 0.9349) \
  X(mma_short_write_penalty, 0.09681) \
  X(mma_sm_overlap_loss, 2.839) \
  X(mma_overlap_loss, 1.038) \
  X(mma_scalar_start_us, 0.5772) \
  X(mma_scalar_element_instructions, 23.01) \
  X(mma_scalar_round_instructions, 167.1) \
  X(mma_scalar_unit_instructions, 113.2) \
  X(mma_scalar_line_cycles, 0.628) \
  X(mma_scalar_store_cycles, 1.496) \
  X(mma_scalar_sector_cycles, 0.8204) \
  X(mma_scalar_round_latencies, 0.4839) \
  X(mma_scalar_hit_cycles, 909.9) \
  X(mma_scalar_element_cycles, 2181) \
  X(mma_scalar_shuffle_cycles, 74.33) \
  X(mma_scalar_dram_share, 0.9014) \
  X(mma_scalar_overlap_loss, 1.71) \
  X(mma_adding_us, 1.219) \
  X(mma_adding_round_us, 1.392) \
  X(mma_adding_l2_share, 0.3477) \
  X(mma_adding_element_ns, 0.007575)
// clang-format on

struct Costs {
  TILEWISE_MMA_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::gemm::mma
