#pragma once

// Tuning one GEMM problem over the native kernels.

#include <memory>

#include "device/description.hpp"
#include "ops/gemm/workload.hpp"
#include "tune/search.hpp"

namespace tilewise {

/// Measures in this process, on the GPU of that ordinal.
std::unique_ptr<Runner> make_gemm_runner(const gemm::Workload& workload, int ordinal);

constexpr const char* gemm_worker_kind = "gemm";
std::unique_ptr<Runner> make_gemm_runner_in_worker(const std::string& options);

/// The configurations that the selector ranks highest, in that order.
Space gemm_space(const gemm::Workload& workload, const DeviceDescription& device);

/// Searches that space from its top, and saves the winner. Without an ordinal it uses every GPU.
SearchOutcome search_gemm(const gemm::Workload& workload, std::optional<int> ordinal,
                          SearchOptions options);

/// The description of the GPU that the driver calls `product`: a known one, or else this machine's.
/// Unlike a probe, a known one is the same for every card of its model.
DeviceDescription description_of(const std::string& product);

}  // namespace tilewise
