#include "measure/worker.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cerrno>
#include <mutex>
#include <thread>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "measure/source_files.hpp"
#include "measure/worker_protocol.hpp"

namespace tilewise {
namespace {

// Opening a device, generating inputs and running the reference are not the configuration's doing.
constexpr double setup_timeout_seconds = 600;
constexpr off_t last_words_length = 2000;

/// A worker's answer, or how it came to give none.
struct WorkerReply {
  Status status = Status::ok;
  std::string text;
};

class WorkerProcess {
 public:
  WorkerProcess() : output_(::memfd_create("tilewise-worker-output", MFD_CLOEXEC)) {
    int ends[2];
    if (!output_ || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      fail("cannot start a worker: {}", system_message(errno));
    }
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    ::fcntl(output_.get(), F_SETFL, O_APPEND);
    const int output = debug_enabled() ? STDERR_FILENO : output_.get();
    process_.emplace(Invocation{{worker_executable().string(), "worker"}},
                     std::map<int, int>{{STDOUT_FILENO, output},
                                        {STDERR_FILENO, output},
                                        {protocol::worker_descriptor, theirs.get()}});
  }

  /// Throws what the worker's runner threw.
  WorkerReply call(const protocol::Message& request, double timeout_seconds,
                   const std::atomic<bool>* cancel) {
    std::ignore = ::ftruncate(output_.get(), 0);
    protocol::send(socket_.get(), request);
    while (true) {
      const Stopwatch silence;
      bool late = false;
      auto reply = protocol::receive(socket_.get(), [&] {
        late = silence.seconds() > timeout_seconds;
        return !late && (cancel == nullptr || !*cancel);
      });
      if (cancel != nullptr && *cancel) throw Cancelled();
      if (late) return {Status::timeout, timeout_message(timeout_seconds)};
      if (!reply || reply->empty()) return {Status::crash, obituary()};
      if (reply->front() == "done") return {Status::ok, std::move(reply->back())};
      if (reply->front() == "rejected") throw InputError(reply->back());
      if (reply->front() == "failed") throw Error(reply->back());
      timeout_seconds = to_real(reply->back()).value_or(0);
    }
  }

  /// For a step without which nothing can be measured.
  std::string require(const protocol::Message& request, const std::atomic<bool>* cancel) {
    WorkerReply reply = call(request, setup_timeout_seconds, cancel);
    if (reply.status != Status::ok) fail("a worker could not get ready: {}", reply.text);
    return std::move(reply.text);
  }

 private:
  std::string obituary() {
    process_->wait_for(1);
    const std::string ending = "the worker " + process_->kill().describe();
    std::string words(last_words_length, '\0');
    const off_t start = std::max<off_t>(::lseek(output_.get(), 0, SEEK_END) - last_words_length, 0);
    words.resize(std::max<ssize_t>(::pread(output_.get(), words.data(), words.size(), start), 0));
    return trim(words).empty() ? ending : fmt::format("{}\n{}", ending, trim(words));
  }

  Descriptor output_;
  Descriptor socket_;
  std::optional<Process> process_;
};

/// A batch scheduler ends a job by signalling all its processes, in any order. A worker that got
/// its signal first has not crashed, and must not be stored as if it had.
void rule_out_shutdown(const Trial& trial) {
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (trial.cancel != nullptr && *trial.cancel) throw Cancelled();
}

class WorkerRunner final : public Runner {
 public:
  explicit WorkerRunner(WorkerJob job) : job_(std::move(job)) {
    idle_.push_back(std::make_unique<WorkerProcess>());
    traits_ = open(*idle_.back(), nullptr);
  }

  RunnerTraits describe() override { return traits_; }

  Build build(const Trial& trial) override {
    std::unique_ptr<WorkerProcess> worker = hire(trial);
    const WorkerReply reply =
        worker->call({"build", protocol::pack(trial)}, trial.build_timeout_seconds, trial.cancel);
    if (reply.status != Status::ok) return {reply.status, reply.text};
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(worker));
    return protocol::unpacked<Build>(reply.text);
  }

  Measurement run(const Trial& trial, const Build& build) override {
    // Unless it is handed back below, the worker is killed on the way out.
    std::unique_ptr<WorkerProcess> worker = std::move(measurer_);
    if (!worker) {
      worker = hire(trial);
      worker->require({"start"}, trial.cancel);
    }
    const WorkerReply reply = worker->call({"run", protocol::pack(trial), protocol::pack(build)},
                                           trial.timeout_seconds, trial.cancel);
    auto measurement = reply.status == Status::ok ? protocol::unpacked<Measurement>(reply.text)
                                                  : Measurement::failure(reply.status, reply.text);
    if (measurement.status == Status::crash) rule_out_shutdown(trial);
    if (measurement.ok() || measurement.status == Status::invalid) measurer_ = std::move(worker);
    return measurement;
  }

 private:
  RunnerTraits open(WorkerProcess& worker, const std::atomic<bool>* cancel) const {
    return protocol::unpacked<RunnerTraits>(
        worker.require({"open", std::string(protocol::version), job_.kind, job_.options}, cancel));
  }

  std::unique_ptr<WorkerProcess> hire(const Trial& trial) {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      std::unique_ptr<WorkerProcess> worker = std::move(idle_.back());
      idle_.pop_back();
      return worker;
    }
    auto worker = std::make_unique<WorkerProcess>();
    Experiment now = open(*worker, trial.cancel).experiment;
    if (traits_.writes_sources) now.source = traits_.experiment.source;
    if (now != traits_.experiment) {
      fail("the source or the device of '{}' changed during the search; run the command again",
           traits_.experiment.kernel);
    }
    return worker;
  }

  WorkerJob job_;
  RunnerTraits traits_;
  std::unique_ptr<WorkerProcess> measurer_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<WorkerProcess>> idle_;
};

}  // namespace

std::unique_ptr<Runner> make_worker_runner(WorkerJob job) {
  return std::make_unique<WorkerRunner>(std::move(job));
}

std::filesystem::path worker_executable() {
  if (const auto chosen = environment_variable("TILEWISE_WORKER")) return *chosen;
  std::vector<std::filesystem::path> folders{executable_path().parent_path()};
  if (Dl_info library{}; ::dladdr(reinterpret_cast<void*>(&worker_executable), &library) != 0) {
    const std::filesystem::path beside = std::filesystem::path(library.dli_fname).parent_path();
    if (beside.is_absolute()) folders.insert(folders.end(), {beside, beside / "../bin"});
  }
  for (const std::filesystem::path& folder : folders) {
    if (std::filesystem::is_regular_file(folder / "tilewise")) return folder / "tilewise";
  }
  if (const auto found = find_on_path("tilewise")) return *found;
  fail(
      "kernels run in a 'tilewise' process, but that executable was not found; put it on the "
      "PATH, or name it in TILEWISE_WORKER");
}

}  // namespace tilewise
