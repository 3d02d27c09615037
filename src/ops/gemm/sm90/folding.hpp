#pragma once

// Folding an RMSNorm of A into a GEMM. The GEMM is selected as if it had none, and then runs as the
// twin of that kernel that has kernels/gemm/hopper/row_norm.cuh too.

#include <optional>

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

/// Every block weighs all of A, so with more rows a kernel of the norm's own is faster.
constexpr int most_normed_rows = 64;

inline Workload with_norm(Workload workload, bool norms_a = true) {
  workload.norms_a = norms_a;
  return workload;
}

/// Whether a kernel of this form has such a twin.
bool has_norming_twin(const Workload& form, const Config& config);

/// How to launch the twin of a workload's pick, if it has one that takes all the rows at once.
std::optional<Config> norming_twin(const Workload& workload, Config pick,
                                   const DeviceDescription& device);

}  // namespace tilewise::gemm::sm90
