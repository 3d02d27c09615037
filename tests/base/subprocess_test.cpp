#include "base/subprocess.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

Invocation shell(const std::string& script) { return {{"sh", "-c", script}}; }

/// A killed process takes a moment to go, and stays a zombie where nothing reaps orphans.
bool ends_soon(std::string_view id) {
  for (int attempt = 0; attempt < 500; ++attempt) {
    try {
      const std::string status = read_bytes("/proc/" + std::string(trim(id)) + "/stat");
      if (status.find(") Z") != std::string::npos) return true;
    } catch (const InputError&) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

TEST(Subprocess, CapturesBothStreamsAndTheStatus) {
  const RunResult result = run_process(shell("echo out; echo err >&2; cat; exit 3"));
  EXPECT_EQ(result.out, "out\n");
  EXPECT_EQ(result.err, "err\n");
  EXPECT_EQ(result.status.describe(), "exited with status 3");
}

TEST(Subprocess, ArgumentsStayText) {
  EXPECT_EQ(run_process({{"printf", "%s", "$(id) 'a' *"}}).out, "$(id) 'a' *");
}

TEST(Subprocess, SetsTheEnvironmentAndFolder) {
  const TempDir folder;
  folder.write("here", "found");
  const Invocation invocation{
      {"sh", "-c", "echo $HOME; cat here"}, {{"HOME", "a b"}}, folder.path()};
  EXPECT_EQ(run_process(invocation).out, "a b\nfound");
}

TEST(Subprocess, ReportsASignal) {
  const RunResult result = run_process(shell("kill -TERM $$"));
  EXPECT_EQ(result.status.signal, SIGTERM);
  EXPECT_FALSE(result.succeeded());
}

TEST(Subprocess, RefusesWhatCannotRun) {
  EXPECT_REJECTED(run_process({{"tilewise-absent"}}), "cannot run tilewise-absent: No such file");
  EXPECT_REJECTED(run_process({{"true"}, {}, "/absent"}), "no such folder");
  EXPECT_REJECTED(run_process({}), "empty");
}

TEST(Subprocess, TimeoutKillsDescendantsThatLeftTheGroup) {
  const RunResult result =
      run_process(shell("setsid sleep 60 & echo $!; wait"), {.timeout_seconds = 0.5});
  EXPECT_TRUE(result.timed_out);
  ASSERT_TRUE(to_integer(result.out));
  EXPECT_TRUE(ends_soon(result.out));
}

TEST(Subprocess, TheWatchdogStaysAwakeWhileItsGroupIsKilled) {
  for (int round = 0; round < 20; ++round) {
    Process process({{"sleep", "60"}});
    const pid_t watchdog = ::getpgid(process.id());
    ASSERT_NE(watchdog, process.id());
    siginfo_t change{};
    std::thread observer([&] { ::waitid(P_PID, watchdog, &change, WSTOPPED | WEXITED | WNOWAIT); });
    EXPECT_EQ(process.kill().signal, SIGKILL);
    observer.join();
    ASSERT_NE(change.si_code, CLD_STOPPED);
  }
}

TEST(Subprocess, EndsWhatAFinishedProgramLeftRunning) {
  const RunResult result = run_process(shell("sleep 60 & echo $!"), {.timeout_seconds = 30});
  EXPECT_TRUE(result.succeeded());
  EXPECT_TRUE(ends_soon(result.out));
}

TEST(Subprocess, KeepsTheEndOfLongOutput) {
  EXPECT_EQ(run_process({{"seq", "100000"}}, {.output_limit = 7}).out, "100000\n");
  EXPECT_TRUE(run_process({{"yes"}}, {.timeout_seconds = 0.05, .output_limit = 100}).timed_out);
}

TEST(Subprocess, CanBeCancelled) {
  const std::atomic<bool> cancel = true;
  EXPECT_TRUE(run_process({{"sleep", "60"}}, {.cancel = &cancel}).cancelled);
}

}  // namespace
}  // namespace tilewise
