#pragma once

#include <memory>

#include "measure/kernel_spec.hpp"
#include "measure/runner.hpp"
#include "measure/sampling.hpp"

namespace tilewise {

struct KernelTiming {
  Repetition repetition;
  /// Whether the device's cache is emptied before each timed launch.
  bool cold_cache = false;
  bool energy = false;
};

/// Compiles, checks and times kernels in this process, which should be a worker:
/// a bad kernel can crash it, hang it, or leave its device context unusable. With a
/// `described_gpu` it only compiles, and needs no GPU for CUDA.
std::unique_ptr<Runner> make_kernel_runner(KernelSpec spec, const KernelTiming& timing,
                                           const std::string& described_gpu = {});

/// Its sources, the headers that they plainly include, and its data.
std::vector<std::filesystem::path> kernel_files(const KernelSpec& spec);

}  // namespace tilewise
