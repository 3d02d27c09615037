#pragma once

#include <span>
#include <string_view>

namespace tilewise {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_COSTS(X) \
  X(clock_share, 0.95) \
  X(wgmma_fetch_cycles, 24) \
  X(wgmma_column_cycles, 0.25) \
  X(step_cycles, 60) \
  X(lone_consumer_penalty, 0.03) \
  X(promotion_wait_cycles, 100) \
  X(promotion_cycles_per_sum, 1.2) \
  X(scaled_promotion_cycles_per_sum, 0.6) \
  X(feed_bytes_per_cycle, 75) \
  X(box_cycles, 10) \
  X(line_straddle_penalty, 0.3) \
  X(sector_straddle_penalty, 0.1) \
  X(empty_line_cycles, 8) \
  X(cut_line_cycles, 2) \
  X(scale_cycles_per_line, 1) \
  X(l2_share, 1) \
  X(l2_write_weight, 1.3) \
  X(l2_multicast_weight, 0.1) \
  X(l2_usable_share, 0.4) \
  X(l2_overflow_range, 1) \
  X(dram_share, 1) \
  X(dram_write_weight, 1) \
  X(dram_absorbed_share, 0.2) \
  X(dram_short_run_penalty, 0.02) \
  X(dram_latencies, 1.5) \
  X(l2_latencies, 2) \
  X(multicast_latency_cycles, 100) \
  X(held_steps, 1.5) \
  X(overlap_loss, 0.5) \
  X(tensor_droop, 0.15) \
  X(wasted_tensor_droop, 0.05) \
  X(shared_droop, 0.01) \
  X(l2_droop, 0.05) \
  X(dram_droop, 0.05) \
  X(launch_share, 1) \
  X(first_load_latencies, 1.5) \
  X(first_stage_share, 1) \
  X(first_ring_share, 0.05) \
  X(last_step_share, 0.5) \
  X(prologue_cycles, 1200) \
  X(cluster_prologue_cycles, 200) \
  X(warp_launch_cycles, 10) \
  X(persistent_cycles, 100) \
  X(cluster_block_cycles, 10) \
  X(crowding_penalty, 0.1) \
  X(block_turnover_cycles, 2500) \
  X(paired_turnover_share, 0.3) \
  X(tma_store_cycles, 300) \
  X(tma_store_cycles_per_sum, 10) \
  X(direct_store_cycles_per_sum, 15) \
  X(scalar_store_cycles_per_sum, 30) \
  X(store_bytes_per_cycle, 30) \
  X(direct_store_bytes_per_cycle, 18) \
  X(store_straddle_penalty, 0.2) \
  X(held_tile_cycles_per_sum, 3) \
  X(tile_turnover_cycles, 150) \
  X(activation_cycles_per_sum, 8) \
  X(operand_cycles_per_sum, 3) \
  X(reduction_cycles, 450) \
  X(reduction_cycles_per_split, 30) \
  X(reduction_bytes_per_cycle, 20) \
  X(ring_reduction_cycles, 400)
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
