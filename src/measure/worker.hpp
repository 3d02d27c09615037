#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "measure/runner.hpp"

namespace tilewise {

/// What a worker process needs to make a runner.
struct WorkerJob {
  /// A key of the table that the worker passes to `serve_worker`.
  std::string kind;
  /// For that kind's factory, which alone gives it meaning.
  std::string options;
};

/// A runner whose builds and runs happen in `tilewise worker` processes: one that measures, and
/// one for each concurrent build. A crash or a hang becomes a failed measurement. After any
/// failed run the process is replaced, since its device context or its memory may be spoilt.
/// Workers end with this process, however it ends.
std::unique_ptr<Runner> make_worker_runner(WorkerJob job);

using RunnerFactory = std::function<std::unique_ptr<Runner>(const std::string& options)>;

/// The worker's side: serves its parent until that goes away.
void serve_worker(const std::map<std::string, RunnerFactory>& kinds);

/// The `tilewise` executable: TILEWISE_WORKER, or else the one beside this program or library,
/// or else the one on the PATH.
std::filesystem::path worker_executable();

}  // namespace tilewise
