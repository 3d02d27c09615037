#pragma once

#include <memory>

#include "measure/kernel_spec.hpp"
#include "measure/runner.hpp"
#include "measure/sampling.hpp"

namespace tilewise {

/// A metric of CUDA kernels: the percentage of an SM's warps that the launch can keep resident.
inline constexpr const char* occupancy_metric = "occupancy";

struct KernelTiming {
  Repetition repetition;
  /// Whether the device's cache is emptied before each timed launch.
  bool cold_cache = false;
  bool energy = false;
};

/// Compiles, checks and times a CUDA or OpenCL kernel in this process, which should be a worker:
/// a bad kernel can crash it, hang it, or leave its device context unusable.
std::unique_ptr<Runner> make_kernel_runner(KernelSpec spec, const KernelTiming& timing);

/// Its sources, the headers that they plainly include, and its data.
std::vector<std::filesystem::path> kernel_files(const KernelSpec& spec);

}  // namespace tilewise
