#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace tilewise {

/// The files that some work asked the system about, whether or not they were there.
struct FileAccesses {
  /// A file is edited if it is read and then written.
  enum class Use : std::uint8_t { looked_up, opened, written, edited };

  /// By absolute path, each with the furthest use that was made of it.
  std::map<std::string, Use> files;
  /// A file that changes from now on has a change time no earlier than this.
  std::chrono::nanoseconds began = file_clock_now();
  /// About how much longer the work took for being traced.
  double overhead_seconds = 0;
  /// The work started a program such as sudo, which gets no privileges while it is traced.
  bool is_disturbed = false;
  /// How many calls a signal ended while they waited for us. Untraced, they would have gone on.
  int interruptions = 0;

  static std::chrono::nanoseconds file_clock_now();
};

/// It takes Linux 5.8, and a sandbox that allows seccomp's notifications.
bool can_trace_files();

/// Fits `Invocation::before_start`. It returns the descriptor on which traced calls are answered: a
/// child that held it would wait for ever, were this process killed before the child's exec.
using BeginTrace = std::function<int()>;

/// Calls `work` on another thread. Once that has called `begin`, all that it and the processes that
/// it starts do is added to `seen`. Without `can_trace_files`, or once `seen` is disturbed, `begin`
/// does nothing.
void trace_file_accesses(FileAccesses& seen,
                         const std::function<void(const BeginTrace& begin)>& work);

}  // namespace tilewise
