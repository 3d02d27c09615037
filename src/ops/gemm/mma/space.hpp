#pragma once

// The configurations that are worth considering. Unlike the Hopper kernel's, the binaries are so
// few that all of them are rated.

#include "ops/gemm/mma/rules.hpp"

namespace tilewise::gemm::mma {

/// One configuration for each binary that is offered for this type. With `few`, only those that a
/// form needs to have no very slow case.
std::vector<Config> binaries(const Problem& problem, bool few = false);

/// The configuration with all that isn't compiled in set to a default.
Config compiled_part(const Config& config);

/// Appends the legal ways to launch a binary.
void append_launches(const Workload& workload, const DeviceDescription& device, Config compiled,
                     std::vector<Config>& configs);

/// Those of all the offered binaries.
std::vector<Config> configs(const Workload& workload, const DeviceDescription& device);

}  // namespace tilewise::gemm::mma
