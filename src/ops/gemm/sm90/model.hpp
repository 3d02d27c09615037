#pragma once

// The analytical model: from a hardware estimate to a time. docs/selection.md explains its terms.

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

Prediction predict(const Workload& workload, const KernelTraits& kernel, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs);

/// Of a legal configuration. If it `reorders`, in the order of tiles that `choose_order` takes.
Rated rate(const Workload& workload, const Config& config, const DeviceDescription& device,
           bool reorders);

/// Takes the order of tiles that costs DRAM and L2 least.
void choose_order(const Workload& workload, const DeviceDescription& device, Config& config,
                  Estimate& estimate);

/// The share of each operand's requests that reaches L2.
struct Unmerged {
  double rows = 1;
  double columns = 1;
};

Unmerged unmerged_shares(const Estimate& estimate, const Problem& problem, const Config& config,
                         const Costs& costs);

/// The cycles for which a wgmma of this width has the tensor cores. A narrow one is slowed by
/// fetching its 64 rows from shared memory.
inline double wgmma_cycles(int columns, const Costs& costs) {
  return std::max(columns / 2.0, costs.wgmma_fetch_cycles + costs.wgmma_column_cycles * columns);
}

/// Block scales cost a multiplication for each run of columns that shares one. Swapped, each
/// column has its own.
inline double scaling_cycles_per_sum(bool swap_ab, int columns, const Costs& costs) {
  if (swap_ab) return costs.swapped_scaling_cycles_per_sum;
  return costs.scaling_cycles_per_sum * (1 + 32.0 / (columns & -columns));
}

/// What a block's producers do for one slab of the operands that TMA can't address.
struct Realigning {
  double lines = 0;
  double boxes = 0;

  /// Counts A or B, of which a tile spans so many rows or columns, unless TMA loads it.
  void add(const Workload& workload, bool is_b, int tile) {
    if (is_b ? workload.aligned_b : workload.aligned_a) return;
    const Problem& problem = workload.problem;
    if (is_k_major(problem, is_b)) {
      lines += round_up(
          static_cast<int>(std::min<std::int64_t>(tile, is_b ? problem.n : problem.m)), 16);
      boxes += 1;
    } else {
      lines += round_up(tile, 64);
      boxes += ceil_div(tile, 64);
    }
  }

  double cycles(const Costs& costs) const {
    return lines * costs.realign_cycles_per_line + boxes * costs.realign_cycles_per_box;
  }

  /// The tensor cores read their operands from the same shared memory, and wait their turn.
  double tensor_cycles(const Costs& costs) const {
    return lines * costs.realign_tensor_cycles_per_line;
  }
};

}  // namespace tilewise::gemm::sm90
