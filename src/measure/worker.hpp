#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/subprocess.hpp"
#include "measure/worker_protocol.hpp"

namespace tilewise {

/// What a worker process needs to make a runner.
struct WorkerJob {
  /// A key of the table that the worker passes to `serve_worker`.
  std::string kind;
  /// For that kind's factory, which alone gives it meaning.
  std::string options;
  /// A program that speaks the protocol. Empty for `tilewise worker`.
  std::vector<std::string> command;

  /// The first request that a worker gets.
  protocol::Message opening() const;
  bool operator==(const WorkerJob&) const = default;
};

/// A job whose worker only stands over the workers of `job`, as `make_worker_runner` does here.
WorkerJob supervised(const WorkerJob& job);

/// A runner whose builds and runs happen in `tilewise worker` processes: one that measures, and
/// one for each concurrent build. A crash or a hang becomes a failed measurement. After any
/// failed run the process is replaced, since its device context or its memory may be spoilt.
/// Workers end with this process, however it ends.
std::unique_ptr<Runner> make_worker_runner(WorkerJob job);

using RunnerFactory = std::function<std::unique_ptr<Runner>(const std::string& options)>;

/// The worker's side: serves its parent until that goes away.
void serve_worker(const std::map<std::string, RunnerFactory>& kinds);

/// Says that this program is the `tilewise` executable, whatever its file is called.
void use_this_program_as_worker();

/// The `tilewise` executable: the first of TILEWISE_WORKER, this program, the one beside this
/// program or library, and the one on the PATH.
std::filesystem::path worker_executable();

/// Runs a module in TILEWISE_PYTHON, or else in python3.
Invocation python_invocation(const std::string& module);

}  // namespace tilewise
