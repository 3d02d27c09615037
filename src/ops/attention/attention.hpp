#pragma once

// Decode attention: its operation, its one family, and its launches. kernels/attention/params.cuh
// defines the terms.

#include "attention/params.cuh"
#include "ops/small/family.hpp"
#include "tilewise/attention.hpp"

namespace tilewise::attention {

struct Workload {
  AttentionProblem problem;
  bool has_workspace = true;

  auto operator<=>(const Workload&) const = default;
};

struct Config {
  int tile_rows = 8;
  int warps = 1;
  int stages = 1;
  /// The splits that merge through shared memory, and the clusters that a second launch merges.
  int cluster = 1;
  int parts = 1;

  static Config of(const ops::Kernel& kernel) {
    return {kernel[0], kernel[1], kernel[2], kernel[3], kernel[4]};
  }
  ops::Kernel kernel() const { return {tile_rows, warps, stages, cluster, parts}; }
  int splits() const { return cluster * parts; }
};

const ops::Operation& operation();
const ops::SmallFamily& family();
std::unique_ptr<ops::Fixture> make_fixture();

inline ops::Task task_of(const Workload& workload) { return {operation(), workload}; }
inline const AttentionProblem& problem_of(const ops::Task& task) {
  return task.as<Workload>().problem;
}

/// The queries that share a key head.
inline std::int64_t rows_of(const AttentionProblem& problem) {
  return problem.tokens * problem.heads / problem.kv_heads;
}

/// What it reads of the cache.
inline double cache_bytes(const AttentionProblem& problem) {
  return 4 * static_cast<double>(problem.batch * problem.kv_heads) *
         static_cast<double>(problem.context * problem.head_size);
}

inline kernel::attention::Spec spec_of(const AttentionProblem& problem, const Config& config) {
  return {problem.dtype, static_cast<int>(problem.head_size), config.tile_rows};
}

int shared_bytes(const AttentionProblem& problem, const Config& config);
std::size_t workspace_bytes(const AttentionProblem& problem, const Config& config);

/// Why no kernel runs it on the GPU, or with these operands. Null if one does.
const char* refusal(const AttentionProblem& problem, const DeviceDescription& device);
const char* refusal(const AttentionProblem& problem, const AttentionOperands& operands);

/// What to select for. With `batch_invariant`, it depends on no sequence's count or length.
Workload stand_in(AttentionProblem problem, bool has_new_keys, const Constraints& constraints);

class Launcher {
 public:
  Launcher(const ops::Job& job, const cuda::SharedModule& module, const DeviceDescription& device);

  std::size_t workspace_bytes(const AttentionProblem& problem) const {
    return attention::workspace_bytes(problem, config_);
  }

  /// The problem may have another batch and context than the job's.
  void operator()(const AttentionProblem& problem, const AttentionOperands& operands,
                  cuda::StreamHandle stream) const;

 private:
  Config config_;
  cuda::Kernel attend_;
  cuda::Kernel merge_parts_;
};

}  // namespace tilewise::attention
