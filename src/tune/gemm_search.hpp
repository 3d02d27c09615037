#pragma once

// Tuning one GEMM problem over the native kernels.

#include <memory>

#include "device/description.hpp"
#include "gemm/workload.hpp"
#include "tune/search.hpp"

namespace tilewise {

constexpr const char* gemm_worker_kind = "gemm";
std::unique_ptr<Runner> make_gemm_runner_in_worker(const std::string& options);

/// The configurations that the selector ranks highest, in that order.
Space gemm_space(const gemm::Workload& workload, const DeviceDescription& device);

/// Searches that space from its top, on the GPU with this ordinal, and saves the winner for it.
SearchOutcome search_gemm(const gemm::Workload& workload, int ordinal, SearchOptions options);

}  // namespace tilewise
