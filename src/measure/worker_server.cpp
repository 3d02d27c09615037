#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/files.hpp"
#include "measure/worker.hpp"
#include "measure/worker_protocol.hpp"

namespace tilewise {
namespace {

using protocol::worker_descriptor;

std::atomic<bool> parent_has_gone = false;

/// Ends this process once its parent's end of the socket closes, even while a kernel hangs.
/// PR_SET_PDEATHSIG would not do: it fires when the thread that started us ends.
void die_with_parent() {
  std::thread([] {
    pollfd hangup{.fd = worker_descriptor, .events = POLLRDHUP};
    while (::poll(&hangup, 1, -1) <= 0) {
    }
    parent_has_gone = true;
    // A command runs in a group of its own, so its runner needs a moment to kill it.
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    ::kill(::getpgrp() == ::getpid() ? 0 : ::getpid(), SIGKILL);
  }).detach();
}

class WorkerServer {
 public:
  explicit WorkerServer(const std::map<std::string, RunnerFactory>& kinds) : kinds_(&kinds) {}

  protocol::Message reply_to(const protocol::Message& request) {
    try {
      return {"done", carry_out(request)};
    } catch (const InputError& error) {
      return {"rejected", error.what()};
    } catch (const std::exception& error) {
      return {"failed", error.what()};
    }
  }

 private:
  std::string carry_out(const protocol::Message& request) {
    const std::string& verb = request.at(0);
    if (verb == "open") return open(request.at(1), request.at(2), request.at(3));
    if (verb == "build") return protocol::pack(runner_->build(trial(request.at(1))));
    if (verb == "run") {
      return protocol::pack(
          runner_->run(trial(request.at(1)), protocol::unpacked<Build>(request.at(2))));
    }
    runner_->start();
    return {};
  }

  std::string open(const std::string& version, const std::string& kind,
                   const std::string& options) {
    const auto factory = kinds_->find(kind);
    if (version != protocol::version || factory == kinds_->end()) {
      fail(
          "the worker {} is from another release; set TILEWISE_WORKER to this release's "
          "'tilewise' executable",
          executable_path().string());
    }
    runner_ = factory->second(options);
    return protocol::pack(runner_->describe());
  }

  static Trial trial(std::string_view bytes) {
    auto trial = protocol::unpacked<Trial>(bytes);
    trial.cancel = &parent_has_gone;
    trial.allow = [](double seconds) {
      protocol::send(worker_descriptor, {"allow", fmt::format("{}", seconds)});
    };
    return trial;
  }

  const std::map<std::string, RunnerFactory>* kinds_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

void serve_worker(const std::map<std::string, RunnerFactory>& kinds) {
  struct stat channel{};
  if (::fstat(worker_descriptor, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    reject("'tilewise worker' is started by the tuner; run 'tilewise tune' instead");
  }
  ::fcntl(worker_descriptor, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_dumps{};  // crashes are routine here, and a GPU process's core is huge
  ::setrlimit(RLIMIT_CORE, &no_core_dumps);
  die_with_parent();

  WorkerServer server(kinds);
  while (const auto request = protocol::receive(worker_descriptor, [] { return true; })) {
    if (!protocol::send(worker_descriptor, server.reply_to(*request))) return;
  }
}

}  // namespace tilewise
