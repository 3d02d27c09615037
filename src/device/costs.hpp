#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9395) \
  X(wgmma_fetch_cycles, 16.96) \
  X(wgmma_column_cycles, 0.2799) \
  X(lone_consumer_penalty, 0.009936) \
  X(promotion_wait_cycles, 49.98) \
  X(promotion_cycles_per_sum, 0.01396) \
  X(promotion_overlap_loss, 3.068) \
  X(promotion_column_scale_cycles, 2.521) \
  X(scaling_cycles_per_sum, 0.6915) \
  X(swapped_scaling_cycles_per_sum, 4.154) \
  X(feed_bytes_per_cycle, 116.4) \
  X(request_cycles, 1.23) \
  X(multicast_request_penalty, 0.5908) \
  X(producer_step_cycles, 201.9) \
  X(line_straddle_penalty, 0.252) \
  X(sector_straddle_penalty, 0.1883) \
  X(request_straddle_penalty, 0.3882) \
  X(request_sector_penalty, 0.9269) \
  X(merging_blocks, 11.56) \
  X(merging_run, 18.18) \
  X(merging_share, 0.6092) \
  X(multicast_merging_share, 0.3152) \
  X(idle_order_share, 0.8906) \
  X(busy_order_share, 0.7758) \
  X(unmerged_droop, 0.00166) \
  X(empty_line_cycles, 0.5107) \
  X(cut_line_cycles, 0.3634) \
  X(scale_cycles_per_line, 1) \
  X(realign_cycles_per_line, 6.104) \
  X(realign_cycles_per_box, 78.86) \
  X(realign_step_cycles, 449.2) \
  X(realign_tensor_cycles_per_line, 2.14) \
  X(realign_ring_share, 1.501) \
  X(realign_store_cycles_per_sum, 31.54) \
  X(layer_register_wgmma_cycles, 5.328) \
  X(layer_unpack_cycles, 1.921) \
  X(layer_unpack_overlap_loss, 3.183) \
  X(layer_lone_unpack_cycles, 1.493) \
  X(layer_unpack_group_cycles, 86.82) \
  X(layer_unpack_step_cycles, 44.19) \
  X(layer_shared_step_cycles, 48.82) \
  X(layer_unpack_start_cycles, 445) \
  X(layer_gather_cycles_per_line, 1.388) \
  X(layer_gather_step_cycles, 23.97) \
  X(layer_group_search_cycles, 4279) \
  X(layer_group_tile_cycles, 103.8) \
  X(layer_group_tail_share, 0.36) \
  X(idle_sm_l2_penalty, 0.4331) \
  X(power_limit_share, 0.7642) \
  X(l2_share, 0.9186) \
  X(l2_usable_share, 0.2081) \
  X(l2_overflow_range, 3.128) \
  X(dram_share, 1.011) \
  X(dram_write_weight, 0.843) \
  X(dram_absorbed_share, 0.02701) \
  X(dram_write_scatter_penalty, 0.049) \
  X(dram_short_run_penalty, 0.03609) \
  X(dram_latencies, 1.281) \
  X(l2_latencies, 1.779) \
  X(multicast_latency_cycles, 176.7) \
  X(refill_share, 0.7782) \
  X(loaded_latency_share, 0.4605) \
  X(held_steps, 1.41) \
  X(overlap_loss, 0.6757) \
  X(tensor_overlap_loss, 0.0625) \
  X(wasted_tensor_droop, 0.105) \
  X(shared_droop, 0.06228) \
  X(l2_droop, 0.08823) \
  X(dram_droop, 0.1311) \
  X(launch_share, 1.152) \
  X(first_load_latencies, 1.708) \
  X(first_stage_share, 1.185) \
  X(first_ring_share, 0.1253) \
  X(last_step_share, 0.00645) \
  X(prologue_cycles, 19.69) \
  X(warp_launch_cycles, 47.42) \
  X(cluster_block_cycles, 24.17) \
  X(crowding_penalty, 0.1139) \
  X(paired_penalty, 0.1454) \
  X(paired_cycles, 9.143) \
  X(block_turnover_cycles, 1669) \
  X(tma_store_cycles, 165.6) \
  X(tma_store_cycles_per_sum, 11.75) \
  X(direct_store_cycles_per_sum, 11.05) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 22.57) \
  X(direct_store_bytes_per_cycle, 19.59) \
  X(store_straddle_penalty, 0.4482) \
  X(pingpong_store_share, 1.95) \
  X(held_tile_cycles_per_sum, 13.23) \
  X(tile_turnover_cycles, 252.5) \
  X(activation_cycles_per_sum, 9.835) \
  X(operand_cycles_per_sum, 5.559) \
  X(reduction_cycles, 136) \
  X(reduction_cycles_per_split, 23.36) \
  X(reduction_bytes_per_cycle, 15.48) \
  X(ring_reduction_cycles, 195.1)
// clang-format on

/// The analytical model's constants, fitted to timings of the native kernels by
/// bench/costs.cpp. They describe the Hopper SM, and scale to other cards through their
/// rates.
struct Costs {
#define TILEWISE_COST(name, value) double name = value;
  TILEWISE_COSTS(TILEWISE_COST)
#undef TILEWISE_COST

  bool operator==(const Costs&) const = default;
};

template <typename Owner>
struct NamedConstant {
  std::string_view name;
  double Owner::* member;
};

inline std::span<const NamedConstant<Costs>> cost_fields() {
#define TILEWISE_COST(name, value) {#name, &Costs::name},
  static constexpr NamedConstant<Costs> fields[] = {TILEWISE_COSTS(TILEWISE_COST)};
#undef TILEWISE_COST
  return fields;
}

}  // namespace tilewise
