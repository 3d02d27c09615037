#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9909) \
  X(wgmma_fetch_cycles, 14.75) \
  X(wgmma_column_cycles, 0.3293) \
  X(lone_consumer_penalty, 0.01896) \
  X(promotion_wait_cycles, 65.71) \
  X(promotion_cycles_per_sum, 0.01561) \
  X(promotion_overlap_loss, 3.965) \
  X(scaling_cycles_per_sum, 0.5064) \
  X(swapped_scaling_cycles_per_sum, 5.159) \
  X(feed_bytes_per_cycle, 97.3) \
  X(request_cycles, 1.685) \
  X(multicast_request_penalty, 0.3355) \
  X(producer_step_cycles, 199.5) \
  X(line_straddle_penalty, 0.2357) \
  X(sector_straddle_penalty, 0.5973) \
  X(multicast_straddle_penalty, 0.2172) \
  X(empty_line_cycles, 0.901) \
  X(cut_line_cycles, 1.112) \
  X(scale_cycles_per_line, 1) \
  X(idle_sm_l2_penalty, 0.6366) \
  X(power_limit_share, 0.7642) \
  X(l2_share, 0.9987) \
  X(l2_usable_share, 0.2081) \
  X(l2_overflow_range, 3.128) \
  X(dram_share, 1.02) \
  X(dram_write_weight, 1.055) \
  X(dram_absorbed_share, 0.1475) \
  X(dram_write_scatter_penalty, 0.1399) \
  X(dram_short_run_penalty, 0.04241) \
  X(dram_latencies, 1.383) \
  X(l2_latencies, 1.333) \
  X(multicast_latency_cycles, 261) \
  X(refill_share, 0.8006) \
  X(loaded_latency_share, 0.7441) \
  X(held_steps, 1.437) \
  X(overlap_loss, 0.6529) \
  X(tensor_overlap_loss, 0.1173) \
  X(wasted_tensor_droop, 0.06927) \
  X(shared_droop, 0.1961) \
  X(l2_droop, 0.04948) \
  X(dram_droop, 0.1491) \
  X(launch_share, 1.093) \
  X(first_load_latencies, 1.625) \
  X(first_stage_share, 1.25) \
  X(first_ring_share, 0.1582) \
  X(last_step_share, 0.01082) \
  X(prologue_cycles, 187.9) \
  X(warp_launch_cycles, 43.75) \
  X(cluster_block_cycles, 12.15) \
  X(crowding_penalty, 0.1883) \
  X(paired_penalty, 0.3344) \
  X(paired_cycles, 153.2) \
  X(block_turnover_cycles, 2431) \
  X(tma_store_cycles, 121.7) \
  X(tma_store_cycles_per_sum, 10.82) \
  X(direct_store_cycles_per_sum, 4.351) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 20.71) \
  X(direct_store_bytes_per_cycle, 20.09) \
  X(store_straddle_penalty, 0.2689) \
  X(pingpong_store_share, 1.898) \
  X(held_tile_cycles_per_sum, 11.27) \
  X(tile_turnover_cycles, 420.7) \
  X(activation_cycles_per_sum, 24.08) \
  X(operand_cycles_per_sum, 9.207) \
  X(reduction_cycles, 156) \
  X(reduction_cycles_per_split, 21.95) \
  X(reduction_bytes_per_cycle, 14.94) \
  X(ring_reduction_cycles, 192.4)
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
