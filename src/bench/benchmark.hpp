#pragma once

#include <optional>

#include "measure/gpu_timer.hpp"
#include "ops/backend.hpp"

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

/// Times a backend's kernels beside cuBLASLt on the current GPU, as docs/benchmarks.md describes.
class Benchmark {
 public:
  Benchmark(const ops::Backend& backend, const Rates& rates, const BenchmarkOptions& options)
      : backend_(backend), rates_(rates), options_(options) {}

  Comparison compare(const ops::Job& job);

 private:
  const ops::Backend& backend_;
  Rates rates_;
  BenchmarkOptions options_;
  /// Who goes first under sustained load alternates, since the second meets a warmer chip.
  bool ours_first_ = true;
  std::unique_ptr<ops::Fixture> fixture_ = backend_.family.facts.operation.fixture();
  measure::GpuTimer timer_;
};

/// Enough sets of operands for each launch of the problem's longest possible burst to have its own.
int operand_sets(const ops::Task& task);

}  // namespace tilewise::bench
