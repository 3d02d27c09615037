#include "measure/kernel_runner.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "measure/kernel_backend.hpp"
#include "measure/power_meter.hpp"
#include "measure/source_files.hpp"

namespace tilewise {
namespace {

// Long enough that the wait between batches leaves the GPU idle for under 1% of the time.
constexpr double power_batch_ms = 10;

std::string hash_code(const KernelSpec& spec) {
  std::vector files{spec.program.file};
  if (spec.reference) files.push_back(spec.reference->file);
  return hash_sources(std::move(files), spec.include_folders);
}

std::string hash_data_files(const KernelSpec& spec) {
  std::vector<std::filesystem::path> files;
  for (const KernelArgument& argument : spec.arguments) files.push_back(argument.fill.file);
  for (const OutputCheck& check : spec.checks) {
    if (check.expected) files.push_back(check.expected->file);
  }
  std::erase(files, std::filesystem::path());
  return hash_sources(std::move(files), {});
}

class KernelRunner final : public Runner {
 public:
  KernelRunner(KernelSpec spec, const KernelTiming& timing)
      : spec_(std::move(spec)),
        timing_(timing),
        code_hash_(hash_code(spec_)),
        backend_(spec_.language == KernelSpec::Language::cuda ? make_cuda_backend(spec_)
                                                              : make_opencl_backend(spec_)) {}

  RunnerTraits describe() override {
    const KernelBackend::Device device = backend_->device();
    // Buffers may be sized by the parameters' ranges, which the section's text does not show.
    Hasher source;
    source.add(spec_.section_text).add(code_hash_).add(hash_data_files(spec_));
    for (const KernelArgument& argument : spec_.arguments) {
      source.add(std::to_string(argument.count)).add(argument.fill.value.repr());
    }
    const std::string method =
        fmt::format("{} cache, {}{}", timing_.cold_cache ? "cold" : "hot",
                    timing_.repetition.text(), timing_.energy ? ", NVML energy" : "");
    return {.experiment = {spec_.program.name, spec_.constants, device.name, device.versions,
                           method, source.hex()},
            .compiles = true,
            .runs_on_cpu = device.is_cpu,
            .gpus = device.is_cpu ? 0 : device.count};
  }

  Build build(const Trial& trial) override { return compile(spec_.program, trial.configuration); }

  void start() override {
    if (timing_.energy) meter_.emplace(backend_->device().pci_address);
    backend_->allocate();
    for (const KernelArgument& argument : spec_.arguments) {
      contents_.push_back(spec_.content(argument, argument.fill));
    }
    if (spec_.reference) run_reference(*spec_.reference);
    for (const OutputCheck& check : spec_.checks) {
      expected_.push_back(check.expected
                              ? spec_.content(spec_.arguments[check.argument], *check.expected)
                              : backend_->download(check.argument));
    }
  }

  Measurement run(const Trial& trial, const Build& build) override {
    try {
      trial.allow(trial.build_timeout_seconds);
      backend_->load(build, spec_.shape(spec_.program, trial.configuration), contents_);
      trial.start_launch();
      backend_->launch(1);
      trial.allow(trial.build_timeout_seconds);
      check_outputs();
      return measure(trial);
    } catch (const LaunchFailure& failure) {
      return Measurement::failure(failure.status(), failure.what());
    }
  }

 private:
  Build compile(const KernelProgram& program, const Variables& configuration) {
    std::string source;
    try {
      source = spec_.configured_source(program, configuration);
    } catch (const InputError& error) {
      return {Status::invalid, error.what()};
    }
    return backend_->compile(program, source, code_hash_);
  }

  void run_reference(const KernelProgram& reference) {
    const Build build = compile(reference, spec_.reference_configuration);
    if (build.status != Status::ok) {
      reject("the reference kernel '{}' does not compile: {}", reference.name, build.message);
    }
    try {
      backend_->load(build, spec_.shape(reference, spec_.reference_configuration), contents_);
      backend_->launch(1);
    } catch (const LaunchFailure& failure) {
      reject("the reference kernel '{}' does not run: {}", reference.name, failure.what());
    }
  }

  void check_outputs() {
    for (std::size_t i = 0; i < spec_.checks.size(); ++i) {
      const OutputCheck& check = spec_.checks[i];
      const KernelArgument& argument = spec_.arguments[check.argument];
      if (const auto mismatch = find_mismatch(argument.type, backend_->download(check.argument),
                                              expected_[i], check.tolerance)) {
        throw LaunchFailure(Status::wrong_answer, fmt::format("{}: {}", argument.name, *mismatch));
      }
    }
  }

  Measurement measure(const Trial& trial) {
    trial.start_launch();
    const std::function<double()> time_once = backend_->timer(timing_.cold_cache);
    Measurement measurement;
    measurement.samples = sample_until_stable(timing_.repetition, trial.cutoff_ms, [&] {
      trial.start_launch();
      return time_once();
    });
    const double milliseconds = estimate_median(measurement.samples).median;
    measurement.metrics[time_metric] = milliseconds;
    if (const auto share = backend_->occupancy())
      measurement.metrics[occupancy_metric] = 100 * *share;
    if (meter_) {
      const auto batch = static_cast<int>(std::clamp(power_batch_ms / milliseconds, 1.0, 1000.0));
      const double watts = meter_->watts_during([&] {
        trial.start_launch();
        backend_->launch(batch);
      });
      measurement.metrics[power_metric] = watts;
      measurement.metrics[energy_metric] = watts * milliseconds * 1e-3;
    }
    return measurement;
  }

  KernelSpec spec_;
  KernelTiming timing_;
  std::string code_hash_;
  std::unique_ptr<KernelBackend> backend_;
  std::optional<PowerMeter> meter_;
  std::vector<std::string> contents_;
  std::vector<std::string> expected_;
};

}  // namespace

std::unique_ptr<Runner> make_kernel_runner(KernelSpec spec, const KernelTiming& timing) {
  return std::make_unique<KernelRunner>(std::move(spec), timing);
}

}  // namespace tilewise
