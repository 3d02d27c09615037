#include "measure/kernel_runner.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/ranges.hpp"
#include "measure/input_watcher.hpp"
#include "measure/output_checker.hpp"
#include "measure/power_meter.hpp"
#include "measure/source_files.hpp"

namespace tilewise {
namespace {

// Long enough that the wait between batches leaves the GPU idle for under 1% of the time.
constexpr double power_batch_ms = 10;

std::vector<std::filesystem::path> code_files(const KernelSpec& spec) {
  std::vector files = transformed(spec.kernels, &KernelProgram::file);
  for (const KernelProgram& kernel : spec.reference) files.push_back(kernel.file);
  return with_includes(std::move(files), spec.include_folders);
}

std::vector<std::filesystem::path> data_files(const KernelSpec& spec) {
  std::vector<std::filesystem::path> files;
  for (const KernelArgument& argument : spec.arguments) files.push_back(argument.fill.file);
  for (const OutputCheck& check : spec.checks) {
    if (check.expected) files.push_back(check.expected->file);
  }
  std::erase(files, std::filesystem::path());
  return files;
}

std::unique_ptr<KernelBackend> make_backend(const KernelSpec& spec,
                                            const std::string& described_gpu) {
  if (spec.is_host_code()) return make_host_backend(spec);
  return spec.language == KernelSpec::Language::cuda ? make_cuda_backend(spec, described_gpu)
                                                     : make_opencl_backend(spec);
}

/// A pipeline has the worst of its kernels' resources.
void add_kernel(Build& pipeline, Build kernel) {
  pipeline.status = kernel.status;
  pipeline.message = std::move(kernel.message);
  std::ranges::move(kernel.binaries, std::back_inserter(pipeline.binaries));
  pipeline.inputs.merge(kernel.inputs);
  for (const auto& [name, value] : kernel.resources) {
    double& worst = pipeline.resources.try_emplace(name, value).first->second;
    worst = name == occupancy_metric ? std::min(worst, value) : std::max(worst, value);
  }
}

class KernelRunner final : public Runner {
 public:
  KernelRunner(KernelSpec spec, const KernelTiming& timing, const std::string& described_gpu)
      : spec_(std::move(spec)),
        timing_(timing),
        code_hash_(hash_files(code_files(spec_))),
        watcher_(spec_.folder),
        inputs_(digest_sources()),
        backend_(make_backend(spec_, described_gpu)) {}

  RunnerTraits describe() override {
    const KernelBackend::Device device = backend_->device();
    // Buffers may be sized by the parameters' ranges, which the section's text does not show.
    Hasher source;
    source.add(spec_.section_text).add(code_hash_).add(hash_files(data_files(spec_)));
    for (const KernelArgument& argument : spec_.arguments) {
      source.add(std::to_string(argument.count)).add(argument.fill.value.repr());
    }
    const std::string method =
        fmt::format("{} cache, {}{}", timing_.cold_cache ? "cold" : "hot",
                    timing_.repetition.text(), timing_.energy ? ", NVML energy" : "");
    return {.experiment = {names_text(spec_.kernels), spec_.constants, device.name, device.versions,
                           method, source.hex()},
            .compiles = true,
            .runs_on_cpu = device.is_cpu,
            .gpus = device.is_cpu ? 0 : device.count};
  }

  Build build(const Trial& trial) override { return compile(spec_.kernels, trial.configuration); }

  void start() override {
    if (timing_.energy) meter_.emplace(backend_->device().pci_address);
    backend_->allocate();
    Build reference;
    if (!spec_.reference.empty()) {
      reference = compile(spec_.reference, spec_.reference_configuration);
      if (reference.status != Status::ok) {
        reject("the reference kernel '{}' does not compile: {}", names_text(spec_.reference),
               reference.message);
      }
      inputs_.merge(reference.inputs);
    }
    checker_.emplace(spec_, *backend_, std::move(reference));
  }

  Measurement run(const Trial& trial, const Build& build) override {
    Measurement measurement = check_and_measure(trial, build);
    if (trial.watch_inputs) measurement.inputs = inputs_;
    return measurement;
  }

  Inputs inspect(const Inputs& inputs) override { return watcher_.inspect(inputs); }

 private:
  /// The compiler is given the kernel as text, and the data is read here, so no trace shows them.
  Inputs digest_sources() {
    FileAccesses sources;
    for (const auto& file : kernel_files(spec_)) sources.files[file.lexically_normal()] = {};
    return watcher_.inputs_of(sources);
  }

  Measurement check_and_measure(const Trial& trial, const Build& build) {
    try {
      checker_.value().check(trial, build);
      if (trial.keeps_outputs) keep_outputs(trial);
      return measure(trial);
    } catch (const LaunchFailure& failure) {
      return Measurement::failure(failure.status(), failure.what());
    }
  }

  void keep_outputs(const Trial& trial) const {
    for (std::size_t i = 0; i < spec_.arguments.size(); ++i) {
      if (!spec_.arguments[i].is_output) continue;
      write_file(trial.output_file(i), backend_->download(i), {.durable = false});
    }
  }

  Build compile(const std::vector<KernelProgram>& kernels, const Variables& configuration) {
    Build build;
    for (const KernelProgram& kernel : kernels) {
      if (build.status == Status::ok) add_kernel(build, compile(kernel, configuration));
    }
    return build;
  }

  Build compile(const KernelProgram& program, const Variables& configuration) {
    std::string source;
    try {
      source = spec_.configured_source(program, configuration);
    } catch (const InputError& error) {
      return {Status::invalid, error.what()};
    }
    const LaunchShape shape = spec_.shape(program, configuration);
    const TempDir scratch;
    const auto traced = [&](FileAccesses& seen) {
      Build build;
      trace_file_accesses(seen, [&](const BeginTrace& begin) {
        begin();
        build = backend_->compile(program, source, shape, scratch.path());
      });
      return build;
    };
    return watcher_.watch(traced, scratch.path());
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
  InputWatcher watcher_;
  /// What every configuration depends on.
  Inputs inputs_;
  std::unique_ptr<KernelBackend> backend_;
  std::optional<PowerMeter> meter_;
  std::optional<OutputChecker> checker_;
};

}  // namespace

std::vector<std::filesystem::path> kernel_files(const KernelSpec& spec) {
  std::vector<std::filesystem::path> files = code_files(spec);
  std::ranges::copy(data_files(spec), std::back_inserter(files));
  return files;
}

std::unique_ptr<Runner> make_kernel_runner(KernelSpec spec, const KernelTiming& timing,
                                           const std::string& described_gpu) {
  return std::make_unique<KernelRunner>(std::move(spec), timing, described_gpu);
}

}  // namespace tilewise
