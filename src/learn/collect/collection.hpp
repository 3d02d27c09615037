#pragma once

// Compiling, checking and timing planned kernels into a store. docs/collect.md has the method.

#include "learn/collect/planner.hpp"
#include "measure/worker_pool.hpp"
#include "store/shards.hpp"

namespace tilewise::learn {

struct CollectOptions {
  PlanOptions plan;
  std::vector<Task> problems;
  /// Only this slice of the problems. `store` should be the shard's own.
  std::optional<Shard> shard;
  std::filesystem::path store;
  /// Whether kernels that failed before are tried again.
  bool retry = false;

  /// Compiles at once on each machine. By default, one for each core that doesn't feed a GPU.
  std::optional<int> jobs;
  /// For one kernel's check and timing.
  double timeout_seconds = 10;
  std::optional<double> time_limit_seconds;
  const std::atomic<bool>* cancel = nullptr;

  /// Those of the shard, each once.
  std::vector<Task> own_problems() const;
};

struct CollectSummary {
  std::size_t problems = 0;
  /// With a result for each of their kernels, old or new.
  std::size_t finished_problems = 0;
  std::size_t timed = 0;
  std::size_t failed = 0;
  /// What the store had already.
  std::size_t kept = 0;
  /// Compiled, or found in the cache.
  std::size_t binaries = 0;
  double seconds = 0;
};

/// Runs until the plan is done, the time is up or it is cancelled. A problem's kernels are timed on
/// one GPU, unless that is lost. Results reach the disk within about a tenth of a second.
CollectSummary collect(const WorkerPool& pool, const CollectOptions& options);

/// Only fills the compile cache, which needs no GPU. `failed` then counts binaries.
CollectSummary compile_plan(const CollectOptions& options);

}  // namespace tilewise::learn
