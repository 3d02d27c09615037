#include "learn/collect/timing_worker.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "cuda/compile_cache.hpp"
#include "jit/gpu.hpp"
#include "jit/precompile.hpp"
#include "learn/stored_timings.hpp"
#include "measure/gpu_timer.hpp"
#include "store/encoding.hpp"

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
  const char* module = family.facts.python_worker;
  return {timing_kind(family), protocol::Message{options}.json(),
          module != nullptr ? python_invocation(module).arguments : std::vector<std::string>{}};
}

/// A burst shares the events' own time among its launches. So that a problem's kernels compare,
/// whichever process times them, their number follows from the problem alone.
int launches_for(const Task& task) {
  constexpr Rates good_kernel{.tensor_tflops = 600, .dram_gb_per_s = 2500};
  return measure::burst_launches(2 + task.operation().least_microseconds(task, good_kernel));
}

class TimingRunner final : public Runner {
 public:
  TimingRunner(const Family& family, const protocol::Message& options)
      : family_(family),
        gpu_(options.number("gpu")),
        compute_capability_(gpu_ ? cuda::compute_capability(*gpu_)
                                 : static_cast<int>(options.number("compute_capability").value())),
        backend_(jit::backend_for(family)) {}

  RunnerTraits describe() override {
    const int driver = cuda::driver_version().value_or(0);
    return {.experiment = {.device = gpu_ ? cuda::device_name(*gpu_) : "",
                           .versions = fmt::format("driver {}, {}", driver, backend_->versions()),
                           .method = "bursts on fresh operands, cold L2, best of 2 or median of 3",
                           .source = backend_->source()},
            .compiles = true,
            .gpus = gpu_ ? cuda::device_count() : 0};
  }

  Build build(const Trial& trial) override {
    std::vector<ops::Job> kernels{kernel_in(trial.configuration)};
    if (const auto beside = trial.configuration.find(compiled_beside);
        beside != trial.configuration.end()) {
      for (const Value& json : beside->second.as_list()) {
        kernels.push_back(kernel_in(decode_variables(json.as_string(), compiled_beside)));
      }
    }
    auto faults = compile_all(*backend_, kernels, compute_capability_,
                              {.threads = 1, .cancel = trial.cancel});
    std::string& fault = faults[family_.binary(kernels.front().task, kernels.front().kernel)];
    return {fault.empty() ? Status::ok : Status::compile_error, fault};
  }

  void start() override {
    cuda::use_device(gpu_.value());
    timer_.emplace();
    fixture_ = family_.facts.operation.fixture();
  }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    const ops::Job job = kernel_in(trial.configuration);
    const bool is_new_problem = job.task.cells() != problem_;
    const bool is_new_binary = loaded_.insert(family_.binary(job.task, job.kernel)).second;
    if (is_new_problem || is_new_binary) trial.allow(trial.build_timeout_seconds);
    try {
      if (is_new_problem) lay_out(job.task);
    } catch (const cuda::DriverError& error) {
      if (error.result() != cuda::Result::out_of_memory) throw;
      // Its pools would go on asking for that much.
      fixture_.reset();
      fixture_ = family_.facts.operation.fixture();
      return Measurement::failure(Status::invalid, error.what());
    }
    // The plan may have been made for another card, which holds other clusters.
    if (const char* reason =
            family_.objection(job.task, job.kernel, jit::Gpu::current().device())) {
      loaded_.erase(family_.binary(job.task, job.kernel));
      return Measurement::failure(Status::invalid, reason);
    }
    try {
      const ops::Launch launch = backend_->load(job.kernel, *fixture_);
      if (is_new_problem || is_new_binary) trial.start_launch();
      return measure(launch, ++runs_ % runs_per_check == 0 || is_new_problem || is_new_binary);
    } catch (const Error& error) {
      return Measurement::failure(Status::runtime_error, error.what());
    }
  }

 private:
  ops::Job kernel_in(const Variables& configuration) const {
    const std::string origin = "a worker's request";
    return {task_from(family_, configuration, origin), kernel_from(family_, configuration, origin)};
  }

  void lay_out(const Task& task) {
    problem_.clear();
    launches_ = launches_for(task);
    best_us_ = HUGE_VAL;
    fixture_->lay_out(task, {.sets = launches_ == 1 ? 1 : launches_ + 1});
    spacer_us_ = is_spaced_ ? burst_of([](auto, int) {}, true).median(timing_replays) : 0;
    problem_ = task.cells();
  }

  measure::Burst burst_of(const ops::Launch& launch, bool is_spaced) const {
    return timer_->capture(launch, {.launches = launches_, .spaced = is_spaced});
  }

  Measurement measure(const ops::Launch& launch, bool checks) {
    const std::string fault =
        checks ? fixture_->check(launch, timer_->stream().get(), check_budget) : "";
    if (!fault.empty()) return Measurement::failure(Status::wrong_answer, fault);
    const measure::Burst burst = burst_of(launch, is_spaced_);
    // A graph's first replay takes about 3 µs longer, which is a tenth of a short burst.
    const double first = burst.replay();
    std::vector<double> times{std::min(first, burst.replay())};
    const bool is_in_running = times.front() < hopeless_ratio * best_us_;
    while (is_in_running && times.size() < timing_replays) times.push_back(burst.replay());
    std::ranges::sort(times);
    const double microseconds = times[times.size() / 2];
    best_us_ = std::min(best_us_, microseconds);
    Metrics metrics{{time_metric, 1e-3 * (microseconds - spacer_us_)}};
    // A long kernel is launched once a burst, so nothing overlaps in any case.
    if (!is_spaced_ && is_in_running && launches_ > 2 && runs_ % runs_per_spaced_timing == 0)
      metrics[spaced_time_metric] = 1e-3 * burst_of(launch, true).median(timing_replays);
    return Measurement::of(std::move(metrics));
  }

  const Family& family_;
  const bool is_spaced_ = family_.facts.is_timed_spaced;
  std::optional<int> gpu_;
  int compute_capability_;
  std::unique_ptr<ops::Backend> backend_;
  std::optional<measure::GpuTimer> timer_;
  std::unique_ptr<ops::Fixture> fixture_;
  std::unordered_set<std::string> loaded_;
  int runs_ = 0;

  /// The cells of the one that is laid out.
  std::string problem_;
  int launches_ = 1;
  double spacer_us_ = 0;
  double best_us_ = HUGE_VAL;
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
    kinds[timing_kind(*family)] = [family](const std::string& options) {
      return std::make_unique<TimingRunner>(*family, protocol::Message::parse(options));
    };
  }
  return kinds;
}

void compile_timing_support(const Family& family, const DeviceDescription& device) {
  if (family.facts.python_worker != nullptr) return;
  const int capability = device.compute_capability;
  const std::string architecture = fmt::format("sm_{}{}", capability, capability >= 90 ? "a" : "");
  family.facts.operation.compile_fixture(architecture);
  cuda::compile_cache().keep(measure::timer_kernels_request(architecture));
}

}  // namespace tilewise::learn
