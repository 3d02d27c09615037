#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/files.hpp"
#include "measure/worker.hpp"

namespace tilewise {
namespace {

using protocol::worker_descriptor;

constexpr const char* supervisor_kind = "supervisor";

/// Ends this process once its parent's end of the socket closes, even while a kernel hangs. A
/// parent on a Ray node is no Process of ours, and has no watchdog to do that.
void die_with_parent() {
  std::thread([] {
    pollfd hangup{.fd = worker_descriptor, .events = POLLRDHUP};
    while (::poll(&hangup, 1, -1) <= 0) {
    }
    ::_exit(0);
  }).detach();
}

std::unique_ptr<Runner> make_supervisor(const std::string& options) {
  const protocol::Message opening = protocol::Message::parse(options);
  WorkerJob job{opening.text("kind"), opening.text("options")};
  for (const Value& word : opening.list("command")) job.command.push_back(word.as_string());
  return make_worker_runner(std::move(job));
}

class WorkerServer {
 public:
  explicit WorkerServer(std::map<std::string, RunnerFactory> kinds) : kinds_(std::move(kinds)) {
    kinds_.emplace(supervisor_kind, make_supervisor);
  }

  void serve() {
    while (const auto request = channel_.receive([] { return true; })) {
      if (!channel_.send(reply_to(*request))) return;
    }
  }

 private:
  protocol::Message reply_to(const protocol::Message& request) {
    try {
      return carry_out(request);
    } catch (const InputError& error) {
      return {{{"reply", "rejected"}, {"message", error.what()}}};
    } catch (const std::exception& error) {
      return {{{"reply", "failed"}, {"message", error.what()}}};
    }
  }

  protocol::Message carry_out(const protocol::Message& request) {
    const std::string verb = request.text("verb");
    if (verb == "open") open(request);
    if (!runner_) fail("a worker must be opened before it can {}", verb);
    if (verb == "build") return protocol::reply_with(runner_->build(trial(request)));
    if (verb == "run") {
      return protocol::reply_with(runner_->run(trial(request), protocol::build_in(request)));
    }
    if (verb == "inspect") {
      return protocol::reply_with(runner_->inspect(protocol::inputs_in(request)));
    }
    if (verb != "start") return protocol::reply_with(runner_->describe());
    runner_->start();
    return {{{"reply", "done"}}};
  }

  void open(const protocol::Message& request) {
    const auto factory = kinds_.find(request.text("kind"));
    if (request.number("version") != protocol::version || factory == kinds_.end()) {
      fail(
          "the worker {} is from another release; set TILEWISE_WORKER to this release's "
          "'tilewise' executable",
          executable_path().string());
    }
    runner_ = factory->second(request.text("options"));
  }

  Trial trial(const protocol::Message& request) const {
    Trial trial = protocol::trial_in(request);
    trial.allow = [this](double seconds) {
      channel_.send({{{"reply", "allow"}, {"seconds", seconds}}});
    };
    return trial;
  }

  /// A copy, since `die_with_parent` watches the descriptor until the process ends.
  protocol::Channel channel_{Descriptor(::fcntl(worker_descriptor, F_DUPFD_CLOEXEC, 0))};
  std::map<std::string, RunnerFactory> kinds_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

WorkerJob supervised(const WorkerJob& job) { return {supervisor_kind, job.opening().json()}; }

void serve_worker(const std::map<std::string, RunnerFactory>& kinds) {
  struct stat channel{};
  if (::fstat(worker_descriptor, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    reject("'tilewise worker' is started by the tuner; run 'tilewise tune' instead");
  }
  ::fcntl(worker_descriptor, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_dumps{};  // crashes are routine here, and a GPU process's core is huge
  ::setrlimit(RLIMIT_CORE, &no_core_dumps);
  die_with_parent();

  WorkerServer(kinds).serve();
}

}  // namespace tilewise
