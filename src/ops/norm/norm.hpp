#pragma once

// RMSNorm and LayerNorm: their operation, their one family, and its launches.

#include "norm/params.cuh"
#include "ops/small/family.hpp"
#include "tilewise/norm.hpp"

namespace tilewise::norm {

struct Workload {
  NormProblem problem;
  /// It changes the binary but not the selection, so that the result is the same before its cast.
  bool quantizes = false;

  auto operator<=>(const Workload&) const = default;
};

struct Config {
  /// Of eight elements, for each thread.
  int units = 1;
  int row_threads = 1;
  int block_rows = 1;

  static Config of(const ops::Kernel& kernel) { return {kernel[0], kernel[1], kernel[2]}; }
  ops::Kernel kernel() const { return {units, row_threads, block_rows}; }
  int threads() const { return row_threads * block_rows; }
};

const ops::Operation& operation();
const ops::SmallFamily& family();
std::unique_ptr<ops::Fixture> make_fixture();

inline ops::Task task_of(const Workload& workload) { return {operation(), workload}; }
inline const NormProblem& problem_of(const ops::Task& task) { return task.as<Workload>().problem; }

/// What it reads and writes.
inline double moved_bytes(const NormProblem& problem) {
  return (problem.residual ? 8.0 : 4.0) * static_cast<double>(problem.rows) *
         static_cast<double>(problem.width);
}

/// Why no kernel runs it on the GPU, or with these operands. Null if one does.
const char* refusal(const NormProblem& problem, const DeviceDescription& device);
const char* refusal(const NormProblem& problem, const NormOperands& operands);

/// What to select for. With `batch_invariant`, it doesn't depend on the number of rows.
Workload stand_in(NormProblem problem, const Constraints& constraints, bool quantizes = false);

class Launcher {
 public:
  Launcher(const ops::Job& job, const cuda::SharedModule& module, const DeviceDescription& device);

  /// The problem may have other rows than the job's.
  void operator()(const NormProblem& problem, const NormOperands& operands,
                  cuda::StreamHandle stream) const;

 private:
  Config config_;
  cuda::Kernel kernel_;
};

}  // namespace tilewise::norm
