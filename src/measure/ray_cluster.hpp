#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/subprocess.hpp"
#include "measure/worker.hpp"

namespace tilewise {

/// Workers on a Ray cluster. Ray has no stable C++ client, so a Python process, the package's
/// `ray_bridge`, carries each request to a `tilewise worker` on a node and its reply back.
class RayCluster {
 public:
  /// An actor that measures. Its builds are tasks on the same node.
  struct Slot {
    std::string host;
    int cores = 1;
  };

  RayCluster(const std::string& address, std::optional<int> workers,
             const std::atomic<bool>* cancel);
  RayCluster(const RayCluster&) = delete;
  RayCluster& operator=(const RayCluster&) = delete;
  ~RayCluster();

  const std::vector<Slot>& slots() const { return slots_; }

  /// It must not outlive the cluster. This and the runner's methods may throw WorkerLost.
  std::unique_ptr<Runner> runner(std::size_t slot, const WorkerJob& job) const;

 private:
  TempDir folder_;
  /// The bridge lets go of the cluster when this closes, however this process ends.
  protocol::Channel lifeline_;
  std::optional<Process> bridge_;
  std::vector<Slot> slots_;
  const std::atomic<bool>* cancel_;
};

}  // namespace tilewise
