#include "measure/worker.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <mutex>
#include <thread>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "measure/source_files.hpp"

namespace tilewise {
namespace {

// Opening a device, generating inputs and running the reference are not the configuration's doing.
constexpr double setup_timeout_seconds = 600;
constexpr off_t last_words_length = 2000;

std::atomic<bool> this_program_is_worker = false;

/// A worker's answer, or how it came to give none.
struct WorkerReply {
  Status status = Status::ok;
  std::string fault;
  protocol::Message answer;
};

class WorkerProcess {
 public:
  explicit WorkerProcess(std::vector<std::string> command)
      : output_(::memfd_create("tilewise-worker-output", MFD_CLOEXEC)) {
    if (!output_) fail("cannot start a worker: {}", system_message(errno));
    if (command.empty()) command = {worker_executable().string(), "worker"};
    const Descriptor theirs = channel_.open_pair();
    ::fcntl(output_.get(), F_SETFL, O_APPEND);
    const int output = debug_enabled() ? STDERR_FILENO : output_.get();
    process_.emplace(Invocation{std::move(command)},
                     std::map<int, int>{{STDOUT_FILENO, output},
                                        {STDERR_FILENO, output},
                                        {protocol::worker_descriptor, theirs.get()}});
  }

  /// Throws what the worker's runner threw.
  WorkerReply call(const protocol::Message& request, double timeout_seconds,
                   const std::atomic<bool>* cancel) {
    // What a worker prints as it starts may be why it never answers.
    if (std::exchange(was_called_, true)) std::ignore = ::ftruncate(output_.get(), 0);
    channel_.send(request);
    while (true) {
      const Stopwatch silence;
      bool late = false;
      auto reply = channel_.receive([&] {
        late = silence.seconds() > timeout_seconds;
        return !late && (cancel == nullptr || !*cancel);
      });
      if (cancel != nullptr && *cancel) throw Cancelled();
      if (late) return {Status::timeout, timeout_message(timeout_seconds)};
      if (!reply) return {Status::crash, describe_crash()};
      protocol::throw_if_refused(*reply);
      if (reply->text("reply") != "allow") return {.answer = *std::move(reply)};
      timeout_seconds = reply->number("seconds").value_or(0);
    }
  }

  /// For a step without which nothing can be measured.
  protocol::Message require(const protocol::Message& request, const std::atomic<bool>* cancel) {
    WorkerReply reply = call(request, setup_timeout_seconds, cancel);
    if (reply.status != Status::ok) fail("a worker could not get ready: {}", reply.fault);
    return std::move(reply.answer);
  }

 private:
  std::string describe_crash() {
    process_->wait_for(1);
    const std::string ending = "the worker " + process_->kill().describe();
    std::string words(last_words_length, '\0');
    const off_t start = std::max<off_t>(::lseek(output_.get(), 0, SEEK_END) - last_words_length, 0);
    words.resize(std::max<ssize_t>(::pread(output_.get(), words.data(), words.size(), start), 0));
    return trim(words).empty() ? ending : fmt::format("{}\n{}", ending, trim(words));
  }

  Descriptor output_;
  protocol::Channel channel_;
  std::optional<Process> process_;
  bool was_called_ = false;
};

/// A batch scheduler ends a job by signalling all its processes, in any order. A worker that got
/// its signal first has not crashed, and must not be stored as if it had.
void rule_out_shutdown(const Trial& trial) {
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (trial.cancel != nullptr && *trial.cancel) throw Cancelled();
}

/// A build that found no room says nothing of its configuration, and must not be stored as if it
/// did.
void rule_out_full_disk(Status status, std::string_view message) {
  if (status != Status::compile_error) return;
  for (const std::string_view line : split(message, '\n')) {
    for (const int error : {ENOSPC, EDQUOT}) {
      if (line.find(system_message(error)) == std::string_view::npos) continue;
      fail("a build found a disk full; earlier results are safe, so make room and run again: {}",
           line);
    }
  }
}

class WorkerRunner final : public Runner {
 public:
  explicit WorkerRunner(WorkerJob job) : job_(std::move(job)) {
    idle_.push_back(std::make_unique<WorkerProcess>(job_.command));
    traits_ = open(*idle_.back(), nullptr);
  }

  RunnerTraits describe() override { return traits_; }

  Build build(const Trial& trial) override {
    std::unique_ptr<WorkerProcess> worker = acquire(trial);
    const WorkerReply reply =
        worker->call(protocol::build_request(trial), trial.build_timeout_seconds, trial.cancel);
    if (reply.status == Status::crash) rule_out_shutdown(trial);
    if (reply.status != Status::ok) return {reply.status, reply.fault};
    Build build = protocol::build_in(reply.answer);
    rule_out_full_disk(build.status, build.message);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(worker));
    return build;
  }

  Measurement run(const Trial& trial, const Build& build) override {
    // Unless it is handed back below, the worker is killed on the way out.
    std::unique_ptr<WorkerProcess> worker = std::move(measurer_);
    if (!worker) {
      worker = acquire(trial);
      worker->require({{{"verb", "start"}}}, trial.cancel);
    }
    const WorkerReply reply =
        worker->call(protocol::run_request(trial, build), trial.timeout_seconds, trial.cancel);
    auto measurement = reply.status == Status::ok ? protocol::measurement_in(reply.answer)
                                                  : Measurement::failure(reply.status, reply.fault);
    if (measurement.status == Status::crash) rule_out_shutdown(trial);
    rule_out_full_disk(measurement.status, measurement.message);
    if (measurement.ok() || measurement.status == Status::invalid) measurer_ = std::move(worker);
    return measurement;
  }

  Inputs inspect(const Inputs& inputs) override {
    std::unique_ptr<WorkerProcess> worker = measurer_ ? nullptr : acquire({});
    const protocol::Message reply =
        (worker ? worker : measurer_)->require(protocol::inspect_request(inputs), nullptr);
    const std::scoped_lock lock(mutex_);
    if (worker) idle_.push_back(std::move(worker));
    return protocol::inputs_in(reply);
  }

 private:
  RunnerTraits open(WorkerProcess& worker, const std::atomic<bool>* cancel) const {
    return protocol::traits_in(worker.require(job_.opening(), cancel));
  }

  std::unique_ptr<WorkerProcess> acquire(const Trial& trial) {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      std::unique_ptr<WorkerProcess> worker = std::move(idle_.back());
      idle_.pop_back();
      return worker;
    }
    auto worker = std::make_unique<WorkerProcess>(job_.command);
    Experiment now = open(*worker, trial.cancel).experiment;
    if (now.source != traits_.experiment.source && !traits_.writes_sources) {
      throw InputsChanged(fmt::format("the source of '{}'", now.kernel));
    }
    now.source = traits_.experiment.source;
    if (now != traits_.experiment) {
      fail("the device of '{}' changed during the search; run the command again", now.kernel);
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

protocol::Message WorkerJob::opening() const {
  return {{{"verb", "open"},
           {"version", protocol::version},
           {"kind", kind},
           {"options", options},
           {"command", Value(Value::List(command.begin(), command.end()))}}};
}

Invocation python_invocation(const std::string& module) {
  return {{environment_variable("TILEWISE_PYTHON").value_or("python3"), "-m", module}};
}

std::unique_ptr<Runner> make_worker_runner(WorkerJob job) {
  return std::make_unique<WorkerRunner>(std::move(job));
}

void use_this_program_as_worker() { this_program_is_worker = true; }

std::filesystem::path worker_executable() {
  if (const auto chosen = environment_variable("TILEWISE_WORKER")) return *chosen;
  // The file is gone if an upgrade has replaced it.
  if (this_program_is_worker && exists(executable_path())) return executable_path();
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
