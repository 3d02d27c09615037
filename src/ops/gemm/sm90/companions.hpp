#pragma once

// The kernels that selection weighs against the Hopper kernel's own space: the second family's, and
// the Hopper kernel with k in parts. They serve odd shapes, and their binaries are a short list.

#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

/// These others are a model's layers, never the odd shapes on which companions win.
inline bool has_companions(const Problem& problem) {
  return !is_packed(problem) && !has_open_groups(problem) && !problem.epilogue.quantize;
}

inline bool is_companion(const Config& config) {
  return native::is_portable(config) || native::parts_of(config) > 1;
}

/// One configuration for each binary.
std::vector<Config> companions(const Workload& form, mma::Offer offer = mma::Offer::usual);

/// Appends each legal way to launch those of the binaries that are companions, unless it stands no
/// chance against what `all` has.
void rate_companions(const Workload& workload, const DeviceDescription& device,
                     std::span<const Config> binaries, std::vector<Rated>& all);

/// Leaves what a ranker should choose among, fastest first: so many of the Hopper kernel's own, and
/// up to as many companions.
void keep_finalists(std::vector<Rated>& all, std::size_t count);

/// Of a legal companion, with the second family's costs unless there are none.
Prediction predict_companion(const Workload& workload, const Config& config,
                             const DeviceDescription& device, CostValues costs = {});

}  // namespace tilewise::gemm::sm90
