#pragma once

namespace tilewise::selection::cutlass {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_CUTLASS_COSTS(X) \
  X(wgmma_fetch_cycles, 17.58) \
  X(wgmma_column_cycles, 0.04884) \
  X(shared_write_cycles, 0.3525) \
  X(fetch_overlap_loss, 0.5272) \
  X(consumer_step_cycles, 36.53) \
  X(promotion_cycles, 119.5) \
  X(promotion_cycles_per_sum, 1.732) \
  X(spill_cycles, 223.7) \
  X(line_cycles, 0.6853) \
  X(request_cycles, 1.436) \
  X(multicast_request_share, 0.3383) \
  X(narrow_line_penalty, 0.2482) \
  X(transposed_line_penalty, 0.01835) \
  X(empty_line_cycles, 2.524) \
  X(empty_slab_cycles, 0.5775) \
  X(producer_step_cycles, 85.24) \
  X(line_straddle_penalty, 0.5261) \
  X(sector_straddle_penalty, 1.172) \
  X(straddled_feed_share, 0.3463) \
  X(narrow_l2_penalty, 0.7695) \
  X(l2_share, 2.086) \
  X(idle_sm_l2_penalty, 0.02556) \
  X(dram_share, 0.9056) \
  X(dram_reread_weight, 0.9053) \
  X(dram_write_weight, 0.5803) \
  X(dram_absorbed_share, 0.1136) \
  X(dram_short_run_penalty, 0.02178) \
  X(dram_scatter_penalty, 0.06638) \
  X(dram_straddle_penalty, 0.06824) \
  X(hit_latencies, 1.136) \
  X(miss_latencies, 0.03702) \
  X(multicast_latency_cycles, 821.9) \
  X(held_steps, 0.4983) \
  X(held_feeds, 2.814) \
  X(memory_overlap_loss, 1.426) \
  X(latency_overlap_loss, 1.706) \
  X(tensor_overlap_loss, 0.5901) \
  X(tensor_droop, 0.007495) \
  X(shared_droop, 0.3289) \
  X(l2_droop, 0.01946) \
  X(dram_droop, 0.01535) \
  X(launch_share, 2.699) \
  X(pingpong_start_cycles, 1067) \
  X(cooperative_start_cycles, 1306) \
  X(stream_k_start_cycles, 815.3) \
  X(cluster_start_cycles, 171.8) \
  X(cluster_block_cycles, 3.977) \
  X(stage_start_cycles, 22.94) \
  X(block_start_cycles, 2.569) \
  X(first_stage_share, 1.176) \
  X(last_step_share, 0.2335) \
  X(crowding_penalty, 0.01042) \
  X(block_turnover_cycles, 2409) \
  X(cluster_turnover_cycles, 276.3) \
  X(paired_turnover_share, 1.091) \
  X(pingpong_turnover_cycles, 293.2) \
  X(cooperative_turnover_cycles, 848.3) \
  X(stream_k_turnover_cycles, 440.6) \
  X(pingpong_store_share, 1.324) \
  X(unprefetched_share, 0.6446) \
  X(store_tile_cycles, 152) \
  X(tma_store_cycles, 18.44) \
  X(tma_store_cycles_per_sum, 4.981) \
  X(direct_store_cycles_per_sum, 88.4) \
  X(transposed_store_cycles_per_sum, 32.07) \
  X(masked_store_share, 0.2146) \
  X(store_straddle_penalty, 0.2123) \
  X(store_bytes_per_cycle, 26.59) \
  X(gelu_cycles_per_sum, 7.611) \
  X(row_bias_cycles, 615.5) \
  X(column_bias_cycles, 951.5) \
  X(workspace_reset_launches, 2.411) \
  X(reduction_cycles, 1564) \
  X(reduction_cycles_per_sum, 30.89) \
  X(chained_peer_share, 1.009) \
  X(workspace_l2_weight, 2.268) \
  X(stream_skew_penalty, 0.1199)
// clang-format on

/// The constants of the CUTLASS family's analytical model, fitted to H100 timings by
/// bench/cutlass_costs.cpp. They scale to other Hopper cards through their rates.
struct Costs {
#define TILEWISE_CUTLASS_COST(name, value) double name = value;
  TILEWISE_CUTLASS_COSTS(TILEWISE_CUTLASS_COST)
#undef TILEWISE_CUTLASS_COST
};

}  // namespace tilewise::selection::cutlass
