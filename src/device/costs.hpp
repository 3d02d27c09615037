#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9934) \
  X(wgmma_fetch_cycles, 14.56) \
  X(wgmma_column_cycles, 0.3312) \
  X(lone_consumer_penalty, 0.01598) \
  X(promotion_wait_cycles, 66.26) \
  X(promotion_cycles_per_sum, 0.08176) \
  X(promotion_overlap_loss, 3.759) \
  X(scaling_cycles_per_sum, 0.4776) \
  X(swapped_scaling_cycles_per_sum, 5.053) \
  X(feed_bytes_per_cycle, 96.42) \
  X(request_cycles, 1.622) \
  X(request_straddle_penalty, 0.09874) \
  X(multicast_request_penalty, 0.3389) \
  X(producer_step_cycles, 193.5) \
  X(line_straddle_penalty, 0.2431) \
  X(sector_straddle_penalty, 0.3656) \
  X(empty_line_cycles, 0.7044) \
  X(cut_line_cycles, 1.009) \
  X(scale_cycles_per_line, 1) \
  X(idle_sm_l2_penalty, 0.6164) \
  X(power_limit_share, 0.7648) \
  X(l2_share, 1.008) \
  X(l2_usable_share, 0.2383) \
  X(l2_overflow_range, 2.451) \
  X(dram_share, 1.02) \
  X(dram_write_weight, 1.102) \
  X(dram_absorbed_share, 0.157) \
  X(dram_write_straddle_penalty, 0.01083) \
  X(dram_write_scatter_penalty, 0.1151) \
  X(dram_short_run_penalty, 0.04121) \
  X(dram_latencies, 1.322) \
  X(l2_latencies, 1.108) \
  X(multicast_latency_cycles, 257.9) \
  X(refill_share, 0.8612) \
  X(loaded_latency_share, 0.8397) \
  X(held_steps, 1.446) \
  X(overlap_loss, 0.6898) \
  X(tensor_overlap_loss, 0.1465) \
  X(wasted_tensor_droop, 0.0677) \
  X(shared_droop, 0.1994) \
  X(l2_droop, 0.04112) \
  X(dram_droop, 0.1523) \
  X(launch_share, 1.112) \
  X(first_load_latencies, 1.625) \
  X(first_stage_share, 1.223) \
  X(first_ring_share, 0.1642) \
  X(last_step_share, 0.01882) \
  X(prologue_cycles, 189.1) \
  X(warp_launch_cycles, 41.04) \
  X(cluster_block_cycles, 9.317) \
  X(crowding_penalty, 0.1937) \
  X(paired_penalty, 0.2968) \
  X(paired_cycles, 105.3) \
  X(block_turnover_cycles, 2151) \
  X(tma_store_cycles, 119.2) \
  X(tma_store_cycles_per_sum, 10.84) \
  X(direct_store_cycles_per_sum, 4.158) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 20.03) \
  X(direct_store_bytes_per_cycle, 19.75) \
  X(pingpong_store_share, 1.939) \
  X(held_tile_cycles_per_sum, 11.1) \
  X(tile_turnover_cycles, 429.5) \
  X(activation_cycles_per_sum, 24.54) \
  X(operand_cycles_per_sum, 8.909) \
  X(reduction_cycles, 163) \
  X(reduction_cycles_per_split, 20.7) \
  X(reduction_bytes_per_cycle, 14.79) \
  X(ring_reduction_cycles, 187.9)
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
