#pragma once

// Selection is a funnel: legal and undominated tilings, then a shortlist of partitions, then the
// analytical model on their usual configurations, and on all that the leaders have.

#include "ops/gemm/sm90/model.hpp"

namespace tilewise::gemm::sm90 {

/// The most ranks that the funnel gives. For more, every candidate is rated.
constexpr std::size_t funnel_ranks = 16;

/// Up to `count` configurations and as many companions, fastest first, or else all of a chained
/// workload's. The problem must not be empty. If none is legal, this throws InputError, naming the
/// constraint to blame.
std::vector<Rated> rank(const Workload& workload, const DeviceDescription& device,
                        std::size_t count);

/// As `rank`, but only of ways to launch the binaries of `compiled`. May be empty.
std::vector<Rated> rank_compiled(const Workload& workload, const DeviceDescription& device,
                                 std::span<const Config> compiled, std::size_t count);

}  // namespace tilewise::gemm::sm90
