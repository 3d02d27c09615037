#pragma once

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::jit {

/// Queues `compile_config` for a thread of its own, once for each binary. Returns false if this
/// machine can't compile.
bool compile_in_background(const gemm::Workload& workload, const Config& config,
                           const DeviceDescription& device);

}  // namespace tilewise::jit
