#pragma once

#include <algorithm>

#include "base/math.hpp"
#include "device/costs.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm::sm90 {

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
