#pragma once

// The analytical model of Triton's GEMMs. docs/triton.md explains its terms.

#include "ops/gemm/sm90/model.hpp"
#include "ops/gemm/triton/costs.hpp"
#include "ops/gemm/triton/estimate.hpp"

namespace tilewise::selection::triton {

constexpr Costs fitted_costs;

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Candidate& candidate, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs = fitted_costs);

using Rated = RatedOf<Candidate, Estimate>;

Rated rate(const gemm::Workload& workload, const Candidate& candidate,
           const DeviceDescription& device);

}  // namespace tilewise::selection::triton
