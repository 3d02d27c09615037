#pragma once

#include "ops/gemm/sm90/model.hpp"

namespace tilewise::gemm::sm90 {

/// A legal native configuration, with all that is known of it without running it.
struct Scored {
  KernelTraits kernel;
  Estimate estimate;
  Prediction prediction;

  const Config& config() const { return kernel.config; }
  double microseconds() const { return prediction.total(); }
};

Scored score(const Workload& workload, const Config& config, const DeviceDescription& device);

/// As `score`, but in the tile order that costs DRAM and L2 least.
Scored score_in_best_order(const Workload& workload, const Config& config,
                           const DeviceDescription& device);

}  // namespace tilewise::gemm::sm90

namespace tilewise::selection {
using namespace gemm;
using namespace gemm::sm90;
}  // namespace tilewise::selection
