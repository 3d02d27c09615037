#pragma once

#include <string>

#include "select/scoring.hpp"

namespace tilewise::selection {

/// What bounds a kernel, its occupancy, waves, waste and traffic, and why each rival that is cut
/// up differently loses. Lines for people.
std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Scored& pick, std::span<const Scored> rivals);

/// "tensor cores", "DRAM" and so on.
std::string_view bound_of(const Prediction& prediction);

}  // namespace tilewise::selection
