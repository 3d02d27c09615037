#pragma once

#include "ops/family.hpp"

namespace tilewise::gemm::triton {

// X(name, value). Cycles are an SM's; a share multiplies the rate or size that the device gives.
// clang-format off
#define TILEWISE_TRITON_COSTS(X) \
  X(launch_share, 1.973) \
  X(block_start_cycles, 2.261) \
  X(block_turnover_cycles, 1524) \
  X(turnover_store_share, 0.3696) \
  X(inherited_skew_share, 0.4066) \
  X(line_straddle_penalty, 0.1373) \
  X(sector_straddle_penalty, 0.9708) \
  X(line_cycles, 0.2647) \
  X(run_cycles, 1.498) \
  X(shared_write_cycles, 1.194) \
  X(transposed_write_cycles, 0.799) \
  X(narrow_write_cycles, 0.3406) \
  X(narrow_straddle_penalty, 2.156) \
  X(masked_line_cycles, 0.595) \
  X(straddled_write_share, 0.6914) \
  X(narrow_l2_penalty, 0.2932) \
  X(straddled_l2_share, 1.369) \
  X(dram_run_penalty, 0.03104) \
  X(narrow_dram_penalty, 0.09103) \
  X(tensor_share, 1.505) \
  X(mma_sync_penalty, 1.215) \
  X(shared_read_cycles, 0.6938) \
  X(fragment_read_cycles, 0.8079) \
  X(spill_cycles, 24.62) \
  X(shared_sharpness, 1.497) \
  X(step_cycles, 38.74) \
  X(load_issue_cycles, 25.57) \
  X(wgmma_serial_share, 0.1382) \
  X(mma_step_cycles, 224.5) \
  X(mma_load_issue_cycles, 17.56) \
  X(mma_chain_cycles, 11.63) \
  X(l2_latencies, 2.19) \
  X(dram_latencies, 1.082) \
  X(held_steps, 0.2223) \
  X(mma_held_steps, 0.8215) \
  X(held_feeds, 1.125) \
  X(two_stage_share, 0.6606) \
  X(merging_blocks, 3.027) \
  X(unmerged_penalty, 0.1718) \
  X(skew_penalty, 1.06) \
  X(part_l2_weight, 1.097) \
  X(part_dram_weight, 0.4253) \
  X(dram_absorbed_share, 0.01275) \
  X(dram_write_weight, 0.9419) \
  X(l2_share, 1.841) \
  X(dram_share, 0.921) \
  X(address_cycles, 28.09) \
  X(prologue_load_cycles, 10.03) \
  X(prologue_cycles, 584.6) \
  X(warp_start_cycles, 155) \
  X(shared_k_cycles, 332.2) \
  X(ring_fill_share, 0.08215) \
  X(store_straddle_penalty, 0.1377) \
  X(store_cycles, 122.3) \
  X(store_bytes_per_cycle, 14.71) \
  X(arrival_cycles, 1176) \
  X(part_cycles_per_sum, 25.9) \
  X(part_bytes_per_cycle, 28.34) \
  X(gather_cycles, 483.5) \
  X(gather_bytes_per_cycle, 33.13) \
  X(crowded_reduction_share, 0.1955) \
  X(tensor_droop, 0.06861) \
  X(dram_droop, 0.0954) \
  X(prefilled_share, 0.639) \
  X(issue_sharpness, 1.644) \
  X(memory_sharpness, 5.69) \
  X(loop_sharpness, 7.418) \
  X(crowded_store_share, 0.1627) \
  X(latency_sharpness, 3.757)
// clang-format on

/// The constants of the Triton family's analytical model, fitted to H100 timings by
/// bench/costs.cpp. They scale to other cards through their rates.
struct Costs {
  TILEWISE_TRITON_COSTS(TILEWISE_COST_MEMBER)
};

}  // namespace tilewise::gemm::triton
