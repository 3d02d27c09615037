#pragma once

#include "ops/gemm/sm90/model.hpp"

namespace tilewise::selection {

/// A legal native configuration, with all that is known of it without running it.
struct Scored {
  gemm::KernelTraits kernel;
  Estimate estimate;
  Prediction prediction;

  const Config& config() const { return kernel.config; }
  double microseconds() const { return prediction.total(); }
};

Scored score(const gemm::Workload& workload, const Config& config, const DeviceDescription& device);

/// As `score`, but in the tile order that costs DRAM and L2 least.
Scored score_in_best_order(const gemm::Workload& workload, const Config& config,
                           const DeviceDescription& device);

}  // namespace tilewise::selection
