#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.9786) \
  X(wgmma_fetch_cycles, 15.71) \
  X(wgmma_column_cycles, 0.3101) \
  X(lone_consumer_penalty, 0.01244) \
  X(promotion_wait_cycles, 76.58) \
  X(promotion_cycles_per_sum, 1.772) \
  X(scaled_promotion_cycles_per_sum, 0.6) \
  X(feed_bytes_per_cycle, 93.35) \
  X(request_cycles, 1.644) \
  X(multicast_request_penalty, 0.3493) \
  X(producer_step_cycles, 192.4) \
  X(line_straddle_penalty, 0.2239) \
  X(sector_straddle_penalty, 0.3776) \
  X(empty_line_cycles, 0.7365) \
  X(cut_line_cycles, 2.123) \
  X(scale_cycles_per_line, 1) \
  X(idle_sm_l2_penalty, 0.6381) \
  X(power_limit_share, 0.7687) \
  X(l2_share, 1.003) \
  X(l2_usable_share, 0.2419) \
  X(l2_overflow_range, 2.413) \
  X(dram_share, 1.019) \
  X(dram_write_weight, 1.085) \
  X(dram_absorbed_share, 0.09013) \
  X(dram_write_straddle_penalty, 0.01155) \
  X(dram_write_scatter_penalty, 0.0806) \
  X(dram_short_run_penalty, 0.04449) \
  X(dram_latencies, 1.28) \
  X(l2_latencies, 0.9966) \
  X(multicast_latency_cycles, 270.8) \
  X(refill_share, 0.8869) \
  X(loaded_latency_share, 0.9537) \
  X(held_steps, 1.539) \
  X(overlap_loss, 0.6676) \
  X(tensor_overlap_loss, 0.1167) \
  X(wasted_tensor_droop, 0.04019) \
  X(shared_droop, 0.1745) \
  X(l2_droop, 0.05482) \
  X(dram_droop, 0.1547) \
  X(launch_share, 1.103) \
  X(first_load_latencies, 1.608) \
  X(first_stage_share, 1.238) \
  X(first_ring_share, 0.1123) \
  X(last_step_share, 0.02637) \
  X(prologue_cycles, 299.6) \
  X(warp_launch_cycles, 28.41) \
  X(cluster_block_cycles, 7.794) \
  X(crowding_penalty, 0.2353) \
  X(paired_penalty, 0.3027) \
  X(paired_cycles, 85.03) \
  X(block_turnover_cycles, 1916) \
  X(tma_store_cycles, 123) \
  X(tma_store_cycles_per_sum, 10.3) \
  X(direct_store_cycles_per_sum, 3.903) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 21.14) \
  X(direct_store_bytes_per_cycle, 20.34) \
  X(pingpong_store_share, 2.038) \
  X(held_tile_cycles_per_sum, 10.58) \
  X(tile_turnover_cycles, 406.1) \
  X(activation_cycles_per_sum, 28.36) \
  X(operand_cycles_per_sum, 3.561) \
  X(reduction_cycles, 161.3) \
  X(reduction_cycles_per_split, 21.59) \
  X(reduction_bytes_per_cycle, 14.49) \
  X(ring_reduction_cycles, 182.6)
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
