#pragma once

// The analytical model of CUTLASS's kernels. docs/cutlass.md explains its terms.

#include "ops/gemm/cutlass/costs.hpp"
#include "ops/gemm/cutlass/estimate.hpp"
#include "ops/gemm/sm90/model.hpp"

namespace tilewise::selection::cutlass {

constexpr Costs fitted_costs;

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Candidate& candidate, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs = fitted_costs);

}  // namespace tilewise::selection::cutlass
