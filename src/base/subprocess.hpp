#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/stopwatch.hpp"

namespace tilewise {

/// A program to start. No shell reads the arguments, so they need no quoting.
struct Invocation {
  /// The first is the program: a path, or a name to find on this process's PATH.
  std::vector<std::string> arguments;
  /// Set on top of this process's environment.
  std::map<std::string, std::string> environment;
  /// Empty for this process's own.
  std::filesystem::path directory;
  /// Called on the starting thread after the watchdog has started, to set what the child inherits.
  /// It returns -1, or a descriptor that the child must close before it does anything else.
  std::function<int()> before_start = [] { return -1; };
};

struct ExitStatus {
  /// 128 + `signal` if a signal ended the process, as in a shell.
  int code = 0;
  int signal = 0;

  /// "exited with status 3" or "was killed by signal 11 (Segmentation fault)".
  std::string describe() const;
};

/// What becomes of a child, and of all that it started, if this process dies first.
enum class IfOrphaned : std::uint8_t { killed, left_to_end };

/// A child in a new process group. Destroying it kills it, with all that it started.
/// The terminal's Ctrl-C doesn't reach that group, so catch SIGINT and unwind.
class Process {
 public:
  /// `descriptors` maps the child's descriptor numbers to ours. The child's stdin is otherwise
  /// empty, and its stdout and stderr are ours. Throws InputError if the program cannot be run.
  explicit Process(const Invocation& invocation, const std::map<int, int>& descriptors = {},
                   IfOrphaned if_orphaned = IfOrphaned::killed);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  pid_t id() const { return id_; }
  /// Wall time since it was started.
  double seconds() const { return since_start_.seconds(); }

  /// The status, if the process ends within `seconds`. What it leaves in its group is then killed.
  std::optional<ExitStatus> wait_for(double seconds);

  /// Kills the process and its descendants, unless it has ended, and returns its status.
  ExitStatus kill() noexcept;

  /// For poll(): readable once the process has ended. It is -1 on kernels before 5.3.
  int exit_descriptor() const { return exit_descriptor_.get(); }

 private:
  void start_watchdog();
  bool has_ended() const;
  ExitStatus reap() noexcept;

  /// The watchdog leads the child's group, and kills it if this closes.
  Descriptor lifeline_;
  std::unique_ptr<Process> watchdog_;
  Stopwatch since_start_;
  pid_t id_ = -1;
  Descriptor exit_descriptor_;
  std::optional<ExitStatus> status_;
};

struct RunOptions {
  std::optional<double> timeout_seconds;
  /// Once this is true, the process is killed within about 20 ms.
  const std::atomic<bool>* cancel = nullptr;
  /// Each stream's last bytes are kept, up to this many.
  std::size_t output_limit = std::size_t{16} << 20;
};

struct RunResult {
  ExitStatus status;
  bool timed_out = false;
  bool cancelled = false;
  std::string out;
  std::string err;
  /// Wall time from start to exit.
  double seconds = 0;

  bool succeeded() const { return status.code == 0 && !timed_out && !cancelled; }
};

/// Runs a program to its end and captures its output. Any thread may call it.
RunResult run_process(const Invocation& invocation, const RunOptions& options = {});

}  // namespace tilewise
