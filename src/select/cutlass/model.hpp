#pragma once

// The analytical model of CUTLASS's kernels. docs/cutlass.md explains its terms.

#include "select/cutlass/costs.hpp"
#include "select/cutlass/estimate.hpp"
#include "select/model.hpp"

namespace tilewise::selection::cutlass {

constexpr Costs fitted_costs;

/// For one of a series of launches in a graph, with its operands not yet in L2.
Prediction predict(const Problem& problem, const Candidate& candidate, const Estimate& estimate,
                   const DeviceDescription& device, const Costs& costs = fitted_costs);

}  // namespace tilewise::selection::cutlass
