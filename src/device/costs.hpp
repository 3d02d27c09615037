#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9489) \
  X(wgmma_fetch_cycles, 14.51) \
  X(wgmma_column_cycles, 0.3208) \
  X(lone_consumer_penalty, 0.009704) \
  X(promotion_wait_cycles, 100) \
  X(promotion_cycles_per_sum, 1.2) \
  X(scaled_promotion_cycles_per_sum, 0.6) \
  X(feed_bytes_per_cycle, 94.07) \
  X(request_cycles, 1.612) \
  X(multicast_request_penalty, 0.3442) \
  X(producer_step_cycles, 185.2) \
  X(line_straddle_penalty, 0.2563) \
  X(sector_straddle_penalty, 0.3573) \
  X(empty_line_cycles, 0.6019) \
  X(cut_line_cycles, 1.985) \
  X(scale_cycles_per_line, 1) \
  X(idle_sm_l2_penalty, 0.6313) \
  X(power_limit_share, 0.7687) \
  X(l2_share, 0.9981) \
  X(l2_usable_share, 0.2398) \
  X(l2_overflow_range, 2.479) \
  X(dram_share, 1.018) \
  X(dram_write_weight, 1.089) \
  X(dram_absorbed_share, 0.07894) \
  X(dram_write_straddle_penalty, 0.01523) \
  X(dram_write_scatter_penalty, 0.02996) \
  X(dram_short_run_penalty, 0.03731) \
  X(dram_latencies, 1.289) \
  X(l2_latencies, 0.9391) \
  X(multicast_latency_cycles, 269.9) \
  X(refill_share, 0.9044) \
  X(loaded_latency_share, 0.9541) \
  X(held_steps, 1.537) \
  X(overlap_loss, 0.6447) \
  X(tensor_overlap_loss, 0.1101) \
  X(wasted_tensor_droop, 0.02854) \
  X(shared_droop, 0.1276) \
  X(l2_droop, 0.06237) \
  X(dram_droop, 0.1423) \
  X(launch_share, 1.124) \
  X(first_load_latencies, 1.619) \
  X(first_stage_share, 1.233) \
  X(first_ring_share, 0.06429) \
  X(last_step_share, 0.04143) \
  X(prologue_cycles, 295.6) \
  X(warp_launch_cycles, 34.51) \
  X(cluster_block_cycles, 7.764) \
  X(crowding_penalty, 0.2768) \
  X(paired_penalty, 0.313) \
  X(paired_cycles, 102.7) \
  X(block_turnover_cycles, 1833) \
  X(tma_store_cycles, 107.6) \
  X(tma_store_cycles_per_sum, 10.47) \
  X(direct_store_cycles_per_sum, 3.866) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 20.9) \
  X(direct_store_bytes_per_cycle, 19) \
  X(pingpong_store_share, 1.946) \
  X(held_tile_cycles_per_sum, 8.956) \
  X(tile_turnover_cycles, 383.7) \
  X(activation_cycles_per_sum, 8) \
  X(operand_cycles_per_sum, 3) \
  X(reduction_cycles, 143.7) \
  X(reduction_cycles_per_split, 16.09) \
  X(reduction_bytes_per_cycle, 14.28) \
  X(ring_reduction_cycles, 178.6)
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
