#pragma once

// Selection is a funnel: legal and undominated tilings, then a shortlist of partitions, then the
// analytical model on their usual configurations, and on all that the leaders have.

#include <span>
#include <vector>

#include "ops/gemm/sm90/scoring.hpp"

namespace tilewise::gemm::sm90 {

/// The most ranks that the funnel gives. For more, every candidate is scored.
constexpr std::size_t funnel_ranks = 16;

/// Up to `count` configurations, fastest first. The problem must not be empty. If nothing is legal
/// this throws InputError, naming the constraint to blame.
std::vector<Scored> rank(const Workload& workload, const DeviceDescription& device,
                         std::size_t count);

/// The funnel's leaders, of several partitions, for a ranker to choose among. Fastest first, and
/// never empty.
std::vector<Scored> finalists(const Workload& workload, const DeviceDescription& device);

/// As `rank`, but only of ways to launch the binaries of `compiled`. May be empty.
std::vector<Scored> rank_compiled(const Workload& workload, const DeviceDescription& device,
                                  std::span<const Config> compiled, std::size_t count);

}  // namespace tilewise::gemm::sm90
