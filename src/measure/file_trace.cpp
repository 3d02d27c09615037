// A seccomp filter makes each system call that names a file wait for us to read the name. Unlike
// ptrace, it leaves all other calls at full speed, and debuggers and sanitizers working. Unlike
// LD_PRELOAD, it sees static programs, and compilers inside this process.
#include "measure/file_trace.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <future>
#include <thread>
#include <vector>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr double seconds_a_traced_call = 10e-6;
constexpr std::size_t most_traced_files = 100'000;

/// A system call that names a file. In an `_at` call, a folder's descriptor comes just before the
/// path. In an opening one, the flags come just after it.
struct FileCall {
  enum class Kind : std::uint8_t { looks_up, opens, runs, writes };

  int number;
  Kind kind;
  int path;
  bool is_at = true;
};

constexpr auto file_calls = std::to_array<FileCall>({
    {SYS_openat, FileCall::Kind::opens, 1},
    {SYS_newfstatat, FileCall::Kind::looks_up, 1},
    {SYS_statx, FileCall::Kind::looks_up, 1},
    {SYS_faccessat, FileCall::Kind::looks_up, 1},
    {SYS_execve, FileCall::Kind::runs, 0, false},
    {SYS_renameat, FileCall::Kind::writes, 3},
    {SYS_renameat2, FileCall::Kind::writes, 3},
    {SYS_linkat, FileCall::Kind::writes, 3},
    {SYS_symlinkat, FileCall::Kind::writes, 2},
#ifdef SYS_open
    {SYS_open, FileCall::Kind::opens, 0, false},
    {SYS_stat, FileCall::Kind::looks_up, 0, false},
    {SYS_access, FileCall::Kind::looks_up, 0, false},
    {SYS_creat, FileCall::Kind::writes, 0, false},
    {SYS_rename, FileCall::Kind::writes, 1, false},
    {SYS_link, FileCall::Kind::writes, 1, false},
    {SYS_symlink, FileCall::Kind::writes, 1, false},
#endif
});

/// Filters this thread and all that it starts, for good. Returns where their calls are announced.
Descriptor install_file_filter() {
  std::vector<sock_filter> program{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
  for (const FileCall& call : file_calls) {
    program.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, static_cast<unsigned>(call.number)});
    program.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF});
  }
  program.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // Without the second flag, older kernels turn off speculation, and so slow what is timed.
  return Descriptor(static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter)));
}

/// Empty if it can't be read, or if the call is about a file that is open already.
std::filesystem::path path_named_by(const seccomp_notif& request, const FileCall& call) {
  std::array<char, PATH_MAX + 1> text{};
  const iovec ours{text.data(), PATH_MAX};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process.
  const iovec theirs{reinterpret_cast<void*>(request.data.args[call.path]), PATH_MAX};
  ::process_vm_readv(static_cast<pid_t>(request.pid), &ours, 1, &theirs, 1, 0);
  std::filesystem::path path = text.data();
  if (path.empty() || path.is_absolute()) return path;
  const int folder = call.is_at ? static_cast<int>(request.data.args[call.path - 1]) : AT_FDCWD;
  std::error_code gone;
  const auto start = std::filesystem::read_symlink(
      folder == AT_FDCWD ? fmt::format("/proc/{}/cwd", request.pid)
                         : fmt::format("/proc/{}/fd/{}", request.pid, folder),
      gone);
  return gone ? std::filesystem::path() : start / path;
}

bool gains_privileges(const std::string& program) {
  struct stat status{};
  if (::stat(program.c_str(), &status) != 0 || ::geteuid() == 0) return false;
  return (status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
         ::getxattr(program.c_str(), "security.capability", nullptr, 0) > 0;
}

void record_access(const seccomp_notif& request, FileAccesses& seen) {
  using Use = FileAccesses::Use;
  const FileCall& call = *std::ranges::find(file_calls, request.data.nr, &FileCall::number);
  seen.overhead_seconds += seconds_a_traced_call;
  std::filesystem::path path = path_named_by(request, call);
  if (path.empty() || seen.files.size() >= most_traced_files) return;
  // After a link, ".." doesn't undo the name before it.
  if (std::error_code unreachable; path.native().find("/../") != std::string::npos) {
    const std::filesystem::path folder = weakly_canonical(path.parent_path(), unreachable);
    if (!unreachable) path = folder / path.filename();
  }
  path = path.lexically_normal();
  if (!path.has_filename()) path = path.parent_path();

  const bool writes = call.kind == FileCall::Kind::writes ||
                      (call.kind == FileCall::Kind::opens &&
                       (request.data.args[call.path + 1] & (O_WRONLY | O_RDWR | O_CREAT)) != 0);
  const Use reading = call.kind == FileCall::Kind::looks_up ? Use::looked_up : Use::opened;
  Use& use = seen.files[path];
  const Use writing = use == Use::opened ? Use::edited : Use::written;
  use = std::max(use, writes ? writing : reading);
  if (call.kind == FileCall::Kind::runs && gains_privileges(path)) seen.is_disturbed = true;
}

/// Lets one waiting call go on, and returns its number. Without `seen`, it is safe in the child of
/// a fork. Calls are numbered in order, so a gap after `previous` is one that was withdrawn.
std::uint64_t answer_call(int listener, FileAccesses* seen, std::uint64_t previous) {
  seccomp_notif request{};
  if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return previous;
  if (seen != nullptr) record_access(request, *seen);
  seccomp_notif_resp response{.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  const bool is_answered = ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
  if (seen != nullptr && (!is_answered || (previous != 0 && request.id != previous + 1))) {
    ++seen->interruptions;
  }
  return request.id;
}

/// Answers calls until no thread has the filter, and then returns true. Returns false as soon as
/// `stop` is readable, or after `seconds`.
bool answer_calls(int listener, FileAccesses* seen, int stop, double seconds = 1e9) {
  std::uint64_t last = 0;
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    std::array<pollfd, 2> events{{{listener, POLLIN, 0}, {stop, POLLIN, 0}}};
    ::poll(events.data(), events.size(), seconds < 1e9 ? 10 : -1);
    if ((events[0].revents & POLLIN) != 0) last = answer_call(listener, seen, last);
    if ((events[0].revents & POLLHUP) != 0) return true;
    if (events[1].revents != 0) break;
  }
  return false;
}

/// A daemon that the work has started, such as a compiler cache's, keeps the filter. It could open
/// no file without someone to answer, so a process of no family does that for as long as it lives.
void answer_in_background(int listener) {
  const pid_t child = ::fork();
  if (child != 0) {
    if (child > 0) ::waitpid(child, nullptr, 0);
    return;
  }
  ::setsid();
  if (::fork() == 0) {
    for (int descriptor = 0; descriptor < 4096; ++descriptor) {
      if (descriptor != listener) ::close(descriptor);
    }
    answer_calls(listener, nullptr, -1);
  }
  ::_exit(0);
}

}  // namespace

std::chrono::nanoseconds FileAccesses::file_clock_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

bool can_trace_files() {
  // A kernel that reports the end of a filter's last thread has all else that is needed.
  static const bool can = [] {
    std::promise<Descriptor> installed;
    const std::jthread probe([&] { installed.set_value(install_file_filter()); });
    const Descriptor listener = installed.get_future().get();
    return listener && answer_calls(listener.get(), nullptr, -1, 1);
  }();
  return can;
}

void trace_file_accesses(FileAccesses& seen,
                         const std::function<void(const BeginTrace& begin)>& work) {
  if (seen.is_disturbed || !can_trace_files()) return work([] { return -1; });
  const Descriptor finished(::eventfd(0, EFD_CLOEXEC));
  if (!finished) fail("cannot trace a process: {}", system_message(errno));
  std::promise<Descriptor> installed;
  std::future<Descriptor> filter = installed.get_future();
  bool has_begun = false;
  std::packaged_task<void()> task([&] {
    work([&] {
      has_begun = true;
      Descriptor listener = install_file_filter();
      const int number = listener.get();
      installed.set_value(std::move(listener));
      return number;
    });
  });
  std::future<void> outcome = task.get_future();
  const std::jthread worker([&] {
    task();
    if (!has_begun) installed.set_value({});
    ::eventfd_write(finished.get(), 1);
  });
  const Descriptor listener = filter.get();
  if (listener && !answer_calls(listener.get(), &seen, finished.get()) &&
      !answer_calls(listener.get(), nullptr, -1, 0.1)) {
    answer_in_background(listener.get());
  }
  outcome.get();
}

}  // namespace tilewise
