#include "ops/gemm/sm90/scoring.hpp"

#include <algorithm>

#include "ops/gemm/sm90/merging.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// Takes the order that costs DRAM and L2 least.
void choose_order(const Workload& workload, const DeviceDescription& device, Scored& scored) {
  Estimate& estimate = scored.estimate;
  const Problem& problem = workload.problem;
  const double row_lines =
      estimate.rows.fetched_lines * static_cast<double>(estimate.columns.teams);
  const double column_lines =
      estimate.columns.fetched_lines * static_cast<double>(estimate.rows.teams);
  const double l2_weight = estimate.l2_read_bytes / (row_lines + column_lines) *
                           device.rates.dram_gb_per_s / device.rates.l2_gb_per_s;
  Config trial = scored.kernel.config;
  double least = 1e300;
  // On a tie, neighbours share the larger operand, which is the one that must not be read twice.
  const bool is_tall = estimate.rows.extent > estimate.columns.extent;
  for (const bool along_rows : {!is_tall, is_tall}) {
    trial.raster = along_rows ? Raster::m : Raster::n;
    if (grid_objection(workload, trial) != nullptr) continue;
    const std::int64_t across = (along_rows ? estimate.columns : estimate.rows).teams;
    const std::int64_t widest = trial.persistent ? std::min<std::int64_t>(32, 2 * across - 1) : 1;
    for (trial.swizzle = 1; trial.swizzle <= widest; trial.swizzle *= 2) {
      const double read = dram_reads(estimate, problem, trial.raster, trial.swizzle, device);
      // Only lone blocks become neighbours in the order of their tiles.
      const Unmerged unmerged = estimate.cluster_size == 1
                                    ? unmerged_shares(estimate, problem, trial, device.costs)
                                    : Unmerged{};
      const double cost =
          read + l2_weight * (unmerged.rows * row_lines + unmerged.columns * column_lines);
      if (cost >= least) continue;
      least = cost;
      scored.kernel.config = trial;
      estimate.dram_read_bytes = std::min(estimate.l2_read_bytes, read);
    }
    trial.swizzle = 1;
  }
}

}  // namespace

Scored score(const Workload& workload, const Config& config, const DeviceDescription& device) {
  Scored scored{traits_of(workload, config, device)};
  scored.estimate = estimate(workload, scored.kernel, device);
  scored.prediction = predict(workload, scored.kernel, scored.estimate, device, device.costs);
  return scored;
}

Scored score_in_best_order(const Workload& workload, const Config& config,
                           const DeviceDescription& device) {
  Scored scored{traits_of(workload, config, device)};
  scored.estimate = estimate(workload, scored.kernel, device);
  choose_order(workload, device, scored);
  scored.prediction = predict(workload, scored.kernel, scored.estimate, device, device.costs);
  return scored;
}

}  // namespace tilewise::gemm::sm90
