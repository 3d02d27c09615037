#pragma once

// Folding an RMSNorm into the GEMMs on either side. One with a residual starts the norm of its D,
// and one without ends that of its A. Each is selected as a chained GEMM with no norm, and then
// runs as that kernel's *twin*, which has its half of the norm too.

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

inline Workload with_norm(Workload workload, bool folds_norm = true) {
  workload.folds_norm = folds_norm;
  return workload;
}

/// Whether a kernel of this form has a twin.
bool has_norming_twin(const Workload& form, const Config& config);

/// Whether the twin of a workload's pick can run in its place.
bool twin_can_run(const Workload& workload, const Config& pick, const DeviceDescription& device);

}  // namespace tilewise::gemm::sm90
