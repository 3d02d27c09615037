#pragma once

#include <optional>

#include "bench/testbed.hpp"
#include "jit/gpu.hpp"
#include "measure/gpu_timer.hpp"

namespace tilewise::bench {

/// Microseconds a launch.
struct Timing {
  double back_to_back = 0;
  /// With a small ordinary kernel after each launch. Its time is included.
  double spaced = 0;
  /// In the second half of a second of launches, when the clock has fallen. 0 if it wasn't timed.
  double sustained = 0;
};

struct Comparison {
  /// Empty if our result is right. If it isn't, nothing is timed.
  std::string fault;
  Timing ours;
  /// Absent where cuBLASLt has no kernel for the problem.
  std::optional<Timing> cublaslt_first;
  std::optional<Timing> cublaslt_best;
  /// Roughly the least that any kernel could take on this GPU.
  double floor_us = 0;
};

/// Problems that take cuBLASLt longer than this are bound by the chip's power.
constexpr double long_problem_us = 100;

struct BenchmarkOptions {
  bool constant_b = false;
  /// Whether to time long problems under sustained load too, which takes two seconds each.
  bool sustained = false;
};

/// Times our kernels beside cuBLASLt on the current GPU, as docs/benchmarks.md describes.
class Benchmark {
 public:
  explicit Benchmark(const BenchmarkOptions& options = {}) : options_(options) {}

  /// Always runs our own kernel, whatever `matmul` would do on this GPU.
  Comparison compare(const Problem& problem, const Constraints& constraints, const Config& config);

  /// As above, for any kernel: `prepare` gives what launches it on such a workload.
  using Launch = std::function<void(const jit::Call&, cuda::StreamHandle)>;
  Comparison compare(const Problem& problem, const Constraints& constraints,
                     const std::function<Launch(const gemm::Workload&)>& prepare);

 private:
  BenchmarkOptions options_;
  /// Who goes first under sustained load alternates, since the second meets a warmer chip.
  bool ours_first_ = true;
  jit::Gpu& gpu_ = jit::Gpu::current();
  Testbed testbed_;
  measure::GpuTimer timer_;
  cuda::DeviceBuffer workspace_{std::size_t{32} << 20};
};

/// Enough sets of operands for each launch of the problem's longest possible burst to have its own.
int operand_sets(const Problem& problem);

}  // namespace tilewise::bench
