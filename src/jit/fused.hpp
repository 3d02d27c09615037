#pragma once

// What runs a norm or an attention. Each is found at the first such call, and remembered.

#include "jit/gpu.hpp"
#include "ops/attention/attention.hpp"
#include "ops/norm/norm.hpp"

namespace tilewise::jit {

/// The family must not refuse the workload.
const norm::Launcher& launcher_for(Gpu& gpu, const norm::Workload& workload, Compile compile);
const attention::Launcher& launcher_for(Gpu& gpu, const attention::Workload& workload,
                                        Compile compile);

}  // namespace tilewise::jit
