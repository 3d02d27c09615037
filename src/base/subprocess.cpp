#include "base/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstring>
#include <limits>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

// It starts before the child, so there is no moment at which our death would go unnoticed. It is a
// shell so that it outlives a `killall -9 tilewise`. PR_SET_PDEATHSIG would not do: that reaches no
// grandchildren, and fires when the thread that started the child ends.
constexpr const char* watchdog_script = R"sh(
trap '' HUP INT TERM TSTP
exec 2>/dev/null
family() {
  # Another watchdog must live to kill its own family, whose members we may not all find.
  if grep -qxz family-watchdog "/proc/$1/cmdline"; then return; fi
  echo "$1 -$1"
  for status in $(grep -ls "^PPid:.$1\$" /proc/[0-9]*/status); do
    status=${status#/proc/}
    family "${status%/status}"
  done
}
echo ready
read -r child
read -r _
kill -s KILL -- ${child:+$(family "$child")} 0
)sh";

/// What posix_spawn needs, set up for a child that inherits neither our group nor our signal state.
struct SpawnSettings {
  SpawnSettings() {
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  }

  void pass(const std::map<int, int>& descriptors) {
    if (!descriptors.contains(STDIN_FILENO)) {
      posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    for (const auto& [theirs, ours] : descriptors) {
      // A copy above all of the child's numbers can't be overwritten before its turn.
      const int floor = std::max(descriptors.rbegin()->first, STDERR_FILENO) + 1;
      const Descriptor& copy = copies.emplace_back(::fcntl(ours, F_DUPFD_CLOEXEC, floor));
      if (!copy) fail("cannot pass a file to a child process: {}", system_message(errno));
      posix_spawn_file_actions_adddup2(&actions, copy.get(), theirs);
    }
  }

  posix_spawn_file_actions_t actions{};
  posix_spawnattr_t attributes{};
  std::vector<Descriptor> copies;
};

std::vector<std::string> child_environment(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!changes.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

/// Every process's children, as /proc shows them now.
std::multimap<pid_t, pid_t> process_tree() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto id = to_integer(entry.path().filename().native());
    if (!id) continue;
    try {
      // "id (name) state parent ...", where the name can hold anything.
      const std::string line = read_bytes(entry.path() / "stat");
      const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
      if (fields.size() > 2) children.emplace(to_integer(fields[2]).value_or(0), *id);
    } catch (const InputError&) {
      continue;  // It has just ended.
    }
  }
  return children;
}

/// Reaches those that moved to another group, as the children of `timeout` and `mpirun` do.
void kill_descendants(pid_t root) noexcept {
  try {
    const auto children = process_tree();
    std::vector<pid_t> family{root};
    for (std::size_t i = 0; i < family.size() && i <= children.size(); ++i) {
      const auto [first, last] = children.equal_range(family[i]);
      for (auto child = first; child != last; ++child) family.push_back(child->second);
    }
    for (const pid_t member : family) {
      ::kill(-member, SIGKILL);
      ::kill(member, SIGKILL);
    }
  } catch (const std::exception&) {
    ::kill(root, SIGKILL);  // Without /proc, the group is all that can be found.
  }
}

/// How long to poll before looking again at what no descriptor announces.
int poll_milliseconds(const Process& process, double seconds_left) {
  const double longest = process.exit_descriptor() >= 0 ? 20 : 1;
  return static_cast<int>(std::clamp(std::ceil(seconds_left * 1e3), 0.0, longest));
}

/// Collects the end of what a child writes to a pipe.
class OutputPipe {
 public:
  explicit OutputPipe(std::size_t limit) : limit_(limit) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) fail("cannot make a pipe: {}", system_message(errno));
    reader_ = Descriptor(ends[0]);
    writer_ = Descriptor(ends[1]);
    ::fcntl(reader_.get(), F_SETFL, O_NONBLOCK);
  }

  int reader() const { return reader_.get(); }
  int writer() const { return writer_.get(); }

  /// Reads at most a full pipe's worth, so that an endless writer can't hold off a timeout.
  void drain() {
    std::array<char, 65536> chunk;
    for (int i = 0; i < 16; ++i) {
      const ssize_t count = ::read(reader_.get(), chunk.data(), chunk.size());
      if (count <= 0) return;
      text_.append(chunk.data(), count);
      if (text_.size() / 2 > limit_) keep_end();
    }
  }

  std::string finish() {
    drain();
    keep_end();
    return std::move(text_);
  }

 private:
  void keep_end() { text_.erase(0, text_.size() - std::min(text_.size(), limit_)); }

  std::size_t limit_;
  Descriptor reader_;
  Descriptor writer_;
  std::string text_;
};

}  // namespace

std::string ExitStatus::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  return fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal));
}

Process::Process(const Invocation& invocation, const std::map<int, int>& descriptors,
                 IfOrphaned if_orphaned) {
  if (invocation.arguments.empty()) reject("the command is empty; name a program to run");
  const std::string& program = invocation.arguments.front();
  SpawnSettings settings;
  if (if_orphaned == IfOrphaned::killed) start_watchdog();
  if (watchdog_) posix_spawnattr_setpgroup(&settings.attributes, watchdog_->id());
  if (const int withheld = invocation.before_start(); withheld >= 0) {
    posix_spawn_file_actions_addclose(&settings.actions, withheld);
  }
  settings.pass(descriptors);
  if (!invocation.directory.empty()) {
    if (!std::filesystem::is_directory(invocation.directory)) {
      reject("cannot run {} in {}: no such folder", program, invocation.directory.string());
    }
    posix_spawn_file_actions_addchdir_np(&settings.actions, invocation.directory.c_str());
  }
  const std::vector<std::string> environment = child_environment(invocation.environment);
  since_start_ = {};
  const int error = posix_spawnp(&id_, program.c_str(), &settings.actions, &settings.attributes,
                                 null_terminated(invocation.arguments).data(),
                                 null_terminated(environment).data());
  if (error == EAGAIN || error == ENOMEM) fail("cannot run {}: {}", program, system_message(error));
  if (error == ENOEXEC) reject("cannot run {}: a script must start with a #! line", program);
  if (error != 0) reject("cannot run {}: {}", program, system_message(error));
  exit_descriptor_ = Descriptor(static_cast<int>(::syscall(SYS_pidfd_open, id_, 0)));
  const std::string line = fmt::format("{}\n", id_);
  if (watchdog_) ::send(lifeline_.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

void Process::start_watchdog() {
  constexpr const char* shell = "/bin/sh";
  if (::access(shell, X_OK) != 0) return;  // as in a minimal container
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot make a socket for a child process: {}", system_message(errno));
  }
  lifeline_ = Descriptor(ends[0]);
  Descriptor theirs(ends[1]);
  watchdog_ = std::make_unique<Process>(
      Invocation{{shell, "-c", watchdog_script, "family-watchdog"}},
      std::map<int, int>{{STDIN_FILENO, theirs.get()}, {STDOUT_FILENO, theirs.get()}},
      IfOrphaned::left_to_end);
  theirs.close();
  // Once it is ready it sleeps, and takes nothing from a child that is being timed.
  std::array<char, 16> ready{};
  while (::read(lifeline_.get(), ready.data(), ready.size()) < 0 && errno == EINTR) {
  }
}

std::optional<ExitStatus> Process::wait_for(double seconds) {
  const Stopwatch stopwatch;
  while (!status_) {
    if (has_ended()) return reap();
    const double left = seconds - stopwatch.seconds();
    if (left <= 0) break;
    pollfd exit{.fd = exit_descriptor(), .events = POLLIN};
    ::poll(&exit, 1, poll_milliseconds(*this, left));
  }
  return status_;
}

ExitStatus Process::kill() noexcept {
  if (status_) return *status_;
  if (!has_ended()) {
    // So that the family can't grow while it is listed. SIGSTOP would stop the watchdog too, and
    // leave the group frozen for good if we died now.
    ::kill(watchdog_ ? -watchdog_->id() : -id_, SIGTSTP);
    kill_descendants(id_);
  }
  return reap();
}

/// Leaves the child a zombie, so that its id can't pass to a stranger before its group is killed.
bool Process::has_ended() const {
  siginfo_t info{};
  return ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

ExitStatus Process::reap() noexcept {
  ::kill(-id_, SIGKILL);
  if (watchdog_) watchdog_->reap();
  int status = 0;
  while (::waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return status_.emplace(ExitStatus{signal != 0 ? 128 + signal : WEXITSTATUS(status), signal});
}

RunResult run_process(const Invocation& invocation, const RunOptions& options) {
  OutputPipe out(options.output_limit);
  OutputPipe err(options.output_limit);
  const double timeout = options.timeout_seconds.value_or(std::numeric_limits<double>::infinity());
  Process process(invocation, {{STDOUT_FILENO, out.writer()}, {STDERR_FILENO, err.writer()}});
  RunResult result;
  while (true) {
    result.seconds = process.seconds();  // Before reaping, which is not the program's time.
    if (process.wait_for(0)) break;
    const double left = timeout - result.seconds;
    result.timed_out = left <= 0;
    result.cancelled = options.cancel != nullptr && *options.cancel;
    if (result.timed_out || result.cancelled) break;
    pollfd events[] = {{.fd = out.reader(), .events = POLLIN},
                       {.fd = err.reader(), .events = POLLIN},
                       {.fd = process.exit_descriptor(), .events = POLLIN}};
    ::poll(events, std::size(events), poll_milliseconds(process, left));
    out.drain();
    err.drain();
  }
  result.status = process.kill();
  result.out = out.finish();
  result.err = err.finish();
  return result;
}

}  // namespace tilewise
