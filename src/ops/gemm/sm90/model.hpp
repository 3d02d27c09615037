#pragma once

// The analytical model: from a hardware estimate to a time. docs/selection.md explains its terms.

#include <algorithm>
#include <concepts>

#include "ops/gemm/estimate.hpp"

namespace tilewise::selection {

/// What the main loop would take, in microseconds, if each resource were its only limit.
struct Bounds {
  double tensor = 0;
  /// An SM takes in only so many bytes a cycle.
  double feed = 0;
  /// The ring holds only so many loads in flight.
  double latency = 0;
  double l2 = 0;
  double dram = 0;
};

/// In microseconds, for one of a series of launches.
struct Prediction {
  Bounds bounds;
  /// Launch, prologue and the first load.
  double start = 0;
  double main_loop = 0;
  /// Between one tile and the next on an SM.
  double turnover = 0;
  double reduction = 0;
  /// Of the last tile.
  double store = 0;

  double total() const { return start + main_loop + turnover + reduction + store; }
};

/// A legal candidate of another family, with all that is known of it without running it.
template <typename Candidate, typename FamilyEstimate>
struct RatedOf {
  Candidate candidate;
  FamilyEstimate estimate;
  Prediction prediction;

  double microseconds() const { return prediction.total(); }
};

Prediction predict(const gemm::Workload& workload, const gemm::KernelTraits& kernel,
                   const Estimate& estimate, const DeviceDescription& device);

/// A maximum that also counts near ties: limits that are close get in each other's way.
template <std::floating_point Real>
Real soft_max(Real a, Real b, Real loss) {
  const Real high = std::max(a, b);
  const Real ratio = std::min(a, b) / std::max<Real>(high, 1e-30);
  const Real squared = ratio * ratio;
  return high * (1 + loss / 4 * squared * squared);
}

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

}  // namespace tilewise::selection
