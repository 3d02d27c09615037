#pragma once

#include <optional>

#include "blas/gpu.hpp"
#include "blas/testbed.hpp"
#include "measure/gpu_timer.hpp"

namespace tilewise::blas {

/// Microseconds a launch.
struct Timing {
  double back_to_back = 0;
  /// With a small ordinary kernel after each launch. Its time is included.
  double spaced = 0;
};

struct Comparison {
  /// Empty if our result is right. If it isn't, nothing is timed.
  std::string fault;
  Timing ours;
  /// Absent where cuBLASLt has no kernel for the problem.
  std::optional<Timing> cublaslt_first;
  std::optional<Timing> cublaslt_best;
};

/// Times our kernels beside cuBLASLt on the current GPU, as docs/benchmarks.md describes.
class Benchmark {
 public:
  /// Always runs our own kernel, whatever `matmul` would do on this GPU.
  Comparison compare(const Problem& problem, const Constraints& constraints, const Config& config,
                     bool constant_b);

  /// As above, for any kernel: `prepare` gives what launches it on such a workload.
  using Launch = std::function<void(const Call&, cuda::StreamHandle)>;
  Comparison compare(const Problem& problem, const Constraints& constraints,
                     const std::function<Launch(const gemm::Workload&)>& prepare, bool constant_b);

 private:
  Gpu& gpu_ = Gpu::current();
  Testbed testbed_;
  measure::GpuTimer timer_;
  cuda::DeviceBuffer workspace_{std::size_t{32} << 20};
};

/// Enough sets of operands for each launch of the problem's longest possible burst to have its own.
int operand_sets(const Problem& problem);

}  // namespace tilewise::blas
