#include "select/scoring.hpp"

#include <algorithm>

#include "gemm/native/family.hpp"

namespace tilewise::selection {
namespace {

void choose_order(const gemm::Workload& workload, const DeviceDescription& device, Scored& scored) {
  Config& config = scored.kernel.config;
  Estimate& estimate = scored.estimate;
  const Problem& problem = workload.problem;
  if (!config.persistent) {
    // Neighbours then share the larger operand, which is the one that must not be read twice.
    config.raster = estimate.rows.extent > estimate.columns.extent ? Raster::n : Raster::m;
    if (gemm::native::objection(workload, config, device) != nullptr) {
      config.raster = config.raster == Raster::m ? Raster::n : Raster::m;
    }
    estimate.dram_read_bytes =
        std::min(estimate.l2_read_bytes, dram_reads(estimate, problem, config.raster, 1, device));
    return;
  }
  double least = 1e300;
  for (const Raster raster : {Raster::m, Raster::n}) {
    const Side& across = raster == Raster::m ? estimate.columns : estimate.rows;
    for (int swizzle = 1; swizzle <= 32 && (swizzle == 1 || swizzle < 2 * across.teams);
         swizzle *= 2) {
      const double bytes = dram_reads(estimate, problem, raster, swizzle, device);
      if (bytes >= least) continue;
      least = bytes;
      config.raster = raster;
      config.swizzle = swizzle;
    }
  }
  estimate.dram_read_bytes = std::min(estimate.l2_read_bytes, least);
}

}  // namespace

Scored score(const gemm::Workload& workload, const Config& config,
             const DeviceDescription& device) {
  Scored scored{gemm::native::traits_of(workload, config, device)};
  scored.estimate = estimate(workload, scored.kernel, device);
  scored.prediction = predict(workload, scored.kernel, scored.estimate, device);
  return scored;
}

Scored score_in_best_order(const gemm::Workload& workload, const Config& config,
                           const DeviceDescription& device) {
  Scored scored{gemm::native::traits_of(workload, config, device)};
  scored.estimate = estimate(workload, scored.kernel, device);
  choose_order(workload, device, scored);
  scored.prediction = predict(workload, scored.kernel, scored.estimate, device);
  return scored;
}

}  // namespace tilewise::selection
