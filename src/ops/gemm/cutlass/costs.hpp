#pragma once

#include "ops/family.hpp"

namespace tilewise::gemm::cutlass {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_CUTLASS_COSTS(X) \
  X(wgmma_fetch_cycles, 19.34) \
  X(shared_write_cycles, 0.271) \
  X(fetch_overlap_loss, 0.8777) \
  X(consumer_step_cycles, 13.06) \
  X(promotion_cycles, 145.4) \
  X(promotion_cycles_per_sum, 1.777) \
  X(spill_cycles, 223.7) \
  X(line_cycles, 0.7216) \
  X(request_cycles, 1.485) \
  X(multicast_request_share, 0.34) \
  X(narrow_line_penalty, 0.3909) \
  X(empty_line_cycles, 2.562) \
  X(empty_slab_cycles, 0.8234) \
  X(producer_step_cycles, 126.6) \
  X(line_straddle_penalty, 0.3142) \
  X(sector_straddle_penalty, 0.8505) \
  X(straddled_feed_share, 0.6295) \
  X(narrow_l2_penalty, 0.3613) \
  X(merging_blocks, 12.75) \
  X(merged_load_share, 0.4784) \
  X(l2_share, 1.601) \
  X(dram_share, 0.9118) \
  X(dram_reread_weight, 0.8701) \
  X(dram_write_weight, 0.6064) \
  X(dram_absorbed_share, 0.09811) \
  X(dram_short_run_penalty, 0.02225) \
  X(dram_scatter_penalty, 0.05514) \
  X(dram_straddle_penalty, 0.07936) \
  X(load_latencies, 1.249) \
  X(multicast_latency_cycles, 763.2) \
  X(held_steps, 0.3593) \
  X(held_feeds, 2.906) \
  X(memory_overlap_loss, 1.212) \
  X(latency_overlap_loss, 1.617) \
  X(tensor_overlap_loss, 0.5583) \
  X(shared_droop, 0.3796) \
  X(launch_share, 2.725) \
  X(pingpong_start_cycles, 1092) \
  X(cooperative_start_cycles, 1294) \
  X(stream_k_start_cycles, 796.4) \
  X(cluster_start_cycles, 166.4) \
  X(stage_start_cycles, 19.93) \
  X(block_start_cycles, 2.553) \
  X(first_stage_share, 1.129) \
  X(last_step_share, 0.1083) \
  X(block_turnover_cycles, 2211) \
  X(cluster_turnover_cycles, 352.9) \
  X(paired_turnover_weight, 1.177) \
  X(pingpong_turnover_cycles, 288.9) \
  X(cooperative_turnover_cycles, 868.7) \
  X(stream_k_turnover_cycles, 402.6) \
  X(pingpong_store_share, 1.3) \
  X(unprefetched_share, 0.6144) \
  X(store_tile_cycles, 163.5) \
  X(tma_store_cycles_per_sum, 4.826) \
  X(direct_store_cycles_per_sum, 89.71) \
  X(transposed_store_cycles_per_sum, 32.41) \
  X(masked_store_share, 0.2147) \
  X(store_straddle_penalty, 0.2493) \
  X(store_bytes_per_cycle, 25.08) \
  X(gelu_cycles_per_sum, 7.898) \
  X(row_bias_cycles, 616) \
  X(column_bias_cycles, 941.1) \
  X(workspace_reset_launches, 2.234) \
  X(reduction_cycles, 1601) \
  X(reduction_cycles_per_sum, 28.52) \
  X(chained_peer_share, 1.054) \
  X(workspace_l2_weight, 1.708) \
  X(stream_skew_penalty, 0.1941)
// clang-format on

/// The constants of the CUTLASS family's analytical model, fitted to H100 timings by
/// bench/costs.cpp. They scale to other Hopper cards through their rates.
struct Costs {
  TILEWISE_CUTLASS_COSTS(TILEWISE_COST_MEMBER)
};
constexpr Costs fitted_costs;

}  // namespace tilewise::gemm::cutlass
