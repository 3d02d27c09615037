#pragma once

// SMs of one GPC that ask for a line at about the same time cost L2 only one request. That takes
// the SMs' intake from 7.5 TB/s to as much as 24 on an H100, with no multicast.

#include "ops/gemm/estimate.hpp"

namespace tilewise::gemm::sm90 {

/// The share of each operand's requests that reaches L2.
struct Unmerged {
  double rows = 1;
  double columns = 1;
};

/// Of a native kernel that takes its tiles in the configuration's order.
Unmerged unmerged_shares(const Estimate& estimate, const Problem& problem, const Config& config,
                         const Costs& costs);

}  // namespace tilewise::gemm::sm90
