#include "learn/collect/timing_worker.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "bench/support_kernels.hpp"
#include "bench/testbed.hpp"
#include "cuda/compile_cache.hpp"
#include "gemm/spec.cuh"
#include "jit/gpu.hpp"
#include "learn/collect/families.hpp"
#include "learn/stored_timings.hpp"
#include "measure/gpu_timer.hpp"
#include "ops/gemm/family.hpp"
#include "store/json_cursor.hpp"

namespace tilewise::learn {
namespace {

constexpr std::size_t timing_replays = 3;
/// A kernel whose first two replays are this far behind the problem's best so far gets no more.
constexpr double hopeless_ratio = 1.12;
/// Each binary is checked once, each problem once, and one in so many of the other runs.
constexpr int runs_per_check = 16;
constexpr double check_budget = 0x1p22;
constexpr int runs_per_spaced_timing = 16;

std::string timing_kind(const Family& family) {
  return fmt::format("collect {}", family.facts.name);
}

WorkerJob timing_job(const Family& family, const Variables& options) {
  const auto command = collected(family).worker_command;
  return {timing_kind(family), protocol::Message{options}.json(),
          command != nullptr ? command() : std::vector<std::string>{}};
}

/// A burst shares the events' own time among its launches. So that a problem's kernels compare,
/// whichever process times them, their number follows from the problem alone.
int launches_for(const Problem& problem) {
  const double element = kernel::size_of(problem.dtype);
  const auto rows = static_cast<double>(problem.m * gemm::row_batches(problem));
  const auto columns = static_cast<double>(problem.n);
  const double bytes = element * static_cast<double>(problem.k) *
                           (rows + columns * static_cast<double>(problem.batch)) +
                       rows * columns * kernel::size_of(gemm::output_type(problem));
  // About what a good kernel takes on Hopper, in microseconds.
  return measure::burst_launches(
      2 + std::max(gemm::operations(problem) * element / 1.2e9, bytes / 2.5e6));
}

class TimingRunner final : public Runner {
 public:
  TimingRunner(const Family& family, const protocol::Message& options)
      : family_(family),
        gpu_(options.number("gpu")),
        compute_capability_(gpu_ ? cuda::compute_capability(*gpu_)
                                 : static_cast<int>(options.number("compute_capability").value())),
        loader_(collected(family).loader()) {}

  RunnerTraits describe() override {
    const int driver = cuda::driver_version().value_or(0);
    return {.experiment = {.device = gpu_ ? cuda::device_name(*gpu_) : "",
                           .versions = fmt::format("driver {}, {}", driver, loader_->versions()),
                           .method = "bursts on fresh operands, cold L2, best of 2 or median of 3",
                           .source = loader_->source()},
            .compiles = true,
            .gpus = gpu_ ? cuda::device_count() : 0};
  }

  Build build(const Trial& trial) override {
    std::vector<KernelLoader::Job> kernels{kernel_in(trial.configuration)};
    if (const auto beside = trial.configuration.find(compiled_beside);
        beside != trial.configuration.end()) {
      for (const Value& json : beside->second.as_list()) {
        kernels.push_back(kernel_in(JsonCursor(json.as_string(), compiled_beside).variables()));
      }
    }
    std::string fault = loader_->compile(kernels, compute_capability_, trial.cancel);
    const Status status = fault.empty() ? Status::ok : Status::compile_error;
    return {status, std::move(fault)};
  }

  void start() override {
    cuda::use_device(gpu_.value());
    rig_ = std::make_unique<Rig>();
  }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    const KernelLoader::Job job = kernel_in(trial.configuration);
    const gemm::Workload& workload = gemm::workload_of(job.task);
    const bool is_new_problem = calls_.empty() || workload != workload_;
    const bool is_new_binary = loaded_.insert(family_.binary(job.task, job.kernel)).second;
    if (is_new_problem || is_new_binary) trial.allow(trial.build_timeout_seconds);
    if (is_new_problem) {
      try {
        lay_out(workload);
      } catch (const cuda::DriverError& error) {
        if (error.result() != cuda::Result::out_of_memory) throw;
        return Measurement::failure(Status::invalid, error.what());
      }
    }
    // The plan may have been made for another card, which holds other clusters.
    if (const char* reason =
            family_.objection(job.task, job.kernel, jit::Gpu::current().device())) {
      loaded_.erase(family_.binary(job.task, job.kernel));
      return Measurement::failure(Status::invalid, reason);
    }
    try {
      const KernelLoader::Launcher launcher = loader_->load(job);
      if (is_new_problem || is_new_binary) trial.start_launch();
      return measure(launcher, ++runs_ % runs_per_check == 0 || is_new_problem || is_new_binary);
    } catch (const Error& error) {
      return Measurement::failure(Status::runtime_error, error.what());
    }
  }

 private:
  struct Rig {
    bench::Testbed testbed;
    measure::GpuTimer timer;
  };

  KernelLoader::Job kernel_in(const Variables& configuration) const {
    const std::string origin = "a worker's request";
    return {task_from(family_, configuration, origin), kernel_from(family_, configuration, origin)};
  }

  void lay_out(const gemm::Workload& workload) {
    calls_.clear();
    workload_ = workload;
    launches_ = launches_for(workload.problem);
    best_us_ = HUGE_VAL;
    try {
      operands_ = rig_->testbed.lay_out(workload.problem, launches_ == 1 ? 1 : launches_ + 1);
    } catch (const cuda::DriverError&) {
      rig_->testbed = {};  // its pools would go on asking for that much
      throw;
    }
    for (const Operands& set : operands_) calls_.push_back(jit::make_call(workload.problem, set));
  }

  Measurement measure(const KernelLoader::Launcher& launcher, bool checks) {
    const auto launch = [&](cuda::StreamHandle stream, int index) {
      launcher(calls_[index % calls_.size()], stream);
    };
    if (checks) {
      const cuda::StreamHandle stream = rig_->timer.stream().get();
      const bench::Verdict verdict = rig_->testbed.check(
          workload_.problem, operands_[0], stream, [&] { launch(stream, 0); }, check_budget);
      if (!verdict.fault.empty()) return Measurement::failure(Status::wrong_answer, verdict.fault);
    }
    const measure::Burst burst = rig_->timer.capture(launch, {.launches = launches_});
    // A graph's first replay takes about 3 µs longer, which is a tenth of a short burst.
    const double first = burst.replay();
    std::vector<double> times{std::min(first, burst.replay())};
    const bool is_in_running = times.front() < hopeless_ratio * best_us_;
    while (is_in_running && times.size() < timing_replays) times.push_back(burst.replay());
    std::ranges::sort(times);
    const double microseconds = times[times.size() / 2];
    best_us_ = std::min(best_us_, microseconds);
    Metrics metrics{{time_metric, 1e-3 * microseconds}};
    // A long kernel is launched once a burst, so nothing overlaps in any case.
    if (is_in_running && launches_ > 2 && runs_ % runs_per_spaced_timing == 0) {
      metrics[spaced_time_metric] =
          1e-3 * rig_->timer.capture(launch, {.launches = launches_, .spaced = true})
                     .median(timing_replays);
    }
    return Measurement::of(std::move(metrics));
  }

  const Family& family_;
  std::optional<int> gpu_;
  int compute_capability_;
  std::unique_ptr<KernelLoader> loader_;
  std::unique_ptr<Rig> rig_;
  std::unordered_set<std::string> loaded_;
  int runs_ = 0;

  gemm::Workload workload_;
  int launches_ = 1;
  double best_us_ = HUGE_VAL;
  std::vector<Operands> operands_;
  std::vector<jit::Call> calls_;
};

}  // namespace

WorkerJob measuring_job(const Family& family, int gpu) {
  return timing_job(family, {{"gpu", gpu}});
}

WorkerJob compiling_job(const Family& family, const DeviceDescription& device) {
  return timing_job(family, {{"gpu", Value()}, {"compute_capability", device.compute_capability}});
}

std::map<std::string, RunnerFactory> timing_worker_kinds() {
  std::map<std::string, RunnerFactory> kinds;
  for (const Family* family : ops::families()) {
    if (collected(*family).loader == nullptr) continue;
    kinds[timing_kind(*family)] = [family](const std::string& options) {
      return std::make_unique<TimingRunner>(*family, protocol::Message::parse(options));
    };
  }
  return kinds;
}

void compile_timing_support(const DeviceDescription& device) {
  const int capability = device.compute_capability;
  const std::string architecture = fmt::format("sm_{}{}", capability, capability >= 90 ? "a" : "");
  cuda::compile_cache().keep(bench::support_request("check", architecture));
  cuda::compile_cache().keep(measure::timer_kernels_request(architecture));
}

}  // namespace tilewise::learn
