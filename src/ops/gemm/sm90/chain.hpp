#pragma once

// A *chain* is the GEMMs of a decoding step, each of which starts to load its weights while the one
// before still runs. What is fastest there is not what is fastest alone: a kernel gains by all that
// its rings hold when its input arrives. So a chained GEMM has its own space, kits and ranker.

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

/// The legal ones. There are none unless the workload is chained.
std::vector<Config> chain_configs(const Workload& workload, const DeviceDescription& device);

/// Between them, these are among the configurations of every size of the form.
std::vector<Config> plainest_chain_binaries(Problem form);

}  // namespace tilewise::gemm::sm90
