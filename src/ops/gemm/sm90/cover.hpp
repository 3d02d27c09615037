#pragma once

#include <vector>

#include "ops/gemm/sm90/scoring.hpp"

namespace tilewise::selection {

struct Cover {
  /// One for each binary, with a workload that it serves.
  std::vector<std::pair<gemm::Workload, Config>> kernels;
  /// Predicted, against selecting freely, over a sample of the range: 0.02 is 2% slower.
  double mean_loss = 0;
  double worst_loss = 0;
};

/// A few binaries that between them serve a problem at every m from `low` to `high`.
Cover cover_range(Problem problem, const Constraints& constraints, const DeviceDescription& device,
                  std::int64_t low, std::int64_t high);

}  // namespace tilewise::selection
