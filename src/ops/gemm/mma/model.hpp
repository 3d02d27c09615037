#pragma once

// The second family's analytical model. docs/selection.md explains its terms.

#include "ops/gemm/mma/rules.hpp"

namespace tilewise::gemm::mma {

/// These take legal configurations, and the family's costs unless there are none.
Footprint footprint_of(const Workload& workload, const Config& config,
                       const DeviceDescription& device);
Prediction predict(const Workload& workload, const Config& config, const DeviceDescription& device,
                   CostValues costs = {});

/// Turns a prediction for `native::as_batch` into one for the whole, with the adding of the parts.
Prediction with_parts(Prediction batch, const Workload& workload, const Config& config,
                      const DeviceDescription& device, CostValues costs = {});

/// The costs as they were fitted.
std::vector<ops::Cost> fitted_costs();

}  // namespace tilewise::gemm::mma
