#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/worker.hpp"

namespace tilewise {

class RayCluster;

struct PoolOptions {
  /// A Ray cluster's address, or "local" to start one. Without it, this machine works alone.
  std::optional<std::string> ray;
  /// By default, one for each GPU, or one for each machine where the work needs none.
  std::optional<std::int64_t> workers;
  const std::atomic<bool>* cancel = nullptr;
};

/// Runners that measure at the same time. All are of one experiment, so their results compare: a
/// GPU of another model or driver is left out, with a warning.
class WorkerPool {
 public:
  struct Member {
    std::unique_ptr<Runner> runner;
    /// The same for members on one machine, which share its cores and its compile cache.
    std::string host;
    int cores = 1;
    /// Makes a runner for another job on that machine.
    std::function<std::unique_ptr<Runner>(WorkerJob)> start_beside;
  };

  /// The job for the GPU with this ordinal, or with none for the job's own choice.
  using JobOn = std::function<WorkerJob(std::optional<int> gpu)>;

  WorkerPool(const JobOn& job_on, const PoolOptions& options);

  /// There is at least one.
  const std::vector<Member>& members() const { return members_; }
  std::vector<Runner*> runners() const;
  Experiment experiment() const { return members_.front().runner->describe().experiment; }

 private:
  void start_here(const JobOn& job_on, std::optional<int> workers);
  void start_on_ray(const WorkerJob& job);
  void keep_those_like(const Experiment& wanted);

  std::shared_ptr<RayCluster> cluster_;
  std::vector<Member> members_;
};

}  // namespace tilewise
