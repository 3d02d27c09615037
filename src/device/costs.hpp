#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9854) \
  X(wgmma_fetch_cycles, 18.37) \
  X(wgmma_column_cycles, 0.2399) \
  X(lone_consumer_penalty, 0.01382) \
  X(promotion_wait_cycles, 65.71) \
  X(promotion_cycles_per_sum, 0.01561) \
  X(promotion_overlap_loss, 3.965) \
  X(scaling_cycles_per_sum, 0.5064) \
  X(swapped_scaling_cycles_per_sum, 5.159) \
  X(feed_bytes_per_cycle, 112.2) \
  X(request_cycles, 1.275) \
  X(multicast_request_penalty, 0.6015) \
  X(producer_step_cycles, 211.3) \
  X(line_straddle_penalty, 0.1616) \
  X(sector_straddle_penalty, 0.1352) \
  X(request_straddle_penalty, 0.3062) \
  X(request_sector_penalty, 0.8641) \
  X(merging_blocks, 10.81) \
  X(merging_run, 19.88) \
  X(merging_share, 0.6398) \
  X(multicast_merging_share, 0.2843) \
  X(idle_order_share, 0.82) \
  X(busy_order_share, 0.8) \
  X(unmerged_droop, 0.003691) \
  X(empty_line_cycles, 0.7957) \
  X(cut_line_cycles, 0.5767) \
  X(scale_cycles_per_line, 1) \
  X(idle_sm_l2_penalty, 0.513) \
  X(power_limit_share, 0.7642) \
  X(l2_share, 0.9121) \
  X(l2_usable_share, 0.2081) \
  X(l2_overflow_range, 3.128) \
  X(dram_share, 1.004) \
  X(dram_write_weight, 0.8521) \
  X(dram_absorbed_share, 0.02816) \
  X(dram_write_scatter_penalty, 0.1032) \
  X(dram_short_run_penalty, 0.02737) \
  X(dram_latencies, 1.375) \
  X(l2_latencies, 1.675) \
  X(multicast_latency_cycles, 171) \
  X(refill_share, 0.7032) \
  X(loaded_latency_share, 0.4339) \
  X(held_steps, 1.506) \
  X(overlap_loss, 0.6078) \
  X(tensor_overlap_loss, 0.05929) \
  X(wasted_tensor_droop, 0.03259) \
  X(shared_droop, 0.1213) \
  X(l2_droop, 0.09764) \
  X(dram_droop, 0.1382) \
  X(launch_share, 1.056) \
  X(first_load_latencies, 1.6) \
  X(first_stage_share, 1.067) \
  X(first_ring_share, 0.1004) \
  X(last_step_share, 0.007852) \
  X(prologue_cycles, 34.65) \
  X(warp_launch_cycles, 45.7) \
  X(cluster_block_cycles, 21.1) \
  X(crowding_penalty, 0.1302) \
  X(paired_penalty, 0.2778) \
  X(paired_cycles, 22.41) \
  X(block_turnover_cycles, 1688) \
  X(tma_store_cycles, 164.7) \
  X(tma_store_cycles_per_sum, 12.12) \
  X(direct_store_cycles_per_sum, 11.31) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 19) \
  X(direct_store_bytes_per_cycle, 17.6) \
  X(store_straddle_penalty, 0.6151) \
  X(pingpong_store_share, 2.249) \
  X(held_tile_cycles_per_sum, 14.1) \
  X(tile_turnover_cycles, 101.1) \
  X(activation_cycles_per_sum, 24.08) \
  X(operand_cycles_per_sum, 9.207) \
  X(reduction_cycles, 107.1) \
  X(reduction_cycles_per_split, 35.71) \
  X(reduction_bytes_per_cycle, 14.99) \
  X(ring_reduction_cycles, 174.1)
// clang-format on

/// The analytical model's constants, fitted to timings of the native kernels by
/// bench/fit_costs.cpp. They describe the Hopper SM, and scale to other cards through their rates.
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
