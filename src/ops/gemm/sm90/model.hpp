#pragma once

// The analytical model: from a hardware estimate to a time. docs/selection.md explains its terms.

#include <algorithm>

#include "ops/gemm/family.hpp"

namespace tilewise::gemm::sm90 {

Prediction predict(const Workload& workload, const KernelTraits& kernel, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs);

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

}  // namespace tilewise::gemm::sm90
