#pragma once

// The configurations that are worth considering. Unlike the Hopper kernel's, the binaries are so
// few that all of them are rated.

#include "ops/gemm/mma/rules.hpp"

namespace tilewise::gemm::mma {

/// How many of the binaries. Each has those before it.
enum class Offer : std::uint8_t {
  /// Those that a form needs to have no very slow case.
  essential,
  /// Those that can win against the Hopper kernel.
  usual,
  all
};

/// One configuration for each binary that is offered for this type.
std::vector<Config> binaries(const Problem& problem, Offer offer = Offer::usual);

/// The configuration with all that isn't compiled in set to a default.
Config compiled_part(const Config& config);

/// Appends the legal ways to launch a binary.
void append_launches(const Workload& workload, const DeviceDescription& device, Config compiled,
                     std::vector<Config>& configs);

/// Those of all the offered binaries.
std::vector<Config> configs(const Workload& workload, const DeviceDescription& device);

}  // namespace tilewise::gemm::mma
