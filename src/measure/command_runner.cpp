#include "measure/command_runner.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "measure/command_sources.hpp"
#include "measure/printed_metrics.hpp"

namespace tilewise {
namespace {

constexpr std::size_t kept_output_length = 4000;

/// The value of the first "key: value" line in one of the kernel's files.
std::string system_field(const std::filesystem::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return {};
}

/// The CPU and any NVIDIA GPUs, since there is no telling which a command uses.
std::string machine_name() {
  std::set<std::string> gpus;
  std::error_code no_driver;
  for (const auto& gpu :
       std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", no_driver)) {
    gpus.insert(system_field(gpu.path() / "information", "Model"));
  }
  std::string name = system_field("/proc/cpuinfo", "model name");
  if (name.empty()) name = "CPU part " + system_field("/proc/cpuinfo", "CPU part");
  for (const std::string& gpu : gpus) name += " + " + gpu;
  const auto chosen = environment_variable("CUDA_VISIBLE_DEVICES");
  return gpus.size() > 1 && chosen ? fmt::format("{} (devices {})", name, *chosen) : name;
}

/// One run of the command that went wrong.
struct CommandFailure : std::exception {
  CommandFailure(Status status, std::string message)
      : measurement(Measurement::failure(status, std::move(message))) {}
  Measurement measurement;
};

class CommandRunner final : public Runner {
 public:
  CommandRunner(CommandSpec spec, const Repetition& repetition)
      : spec_(std::move(spec)), repetition_(repetition) {}

  RunnerTraits describe() override {
    const std::string source = Hasher()
                                   .add(spec_.section_text)
                                   .add(spec_.folder.string())
                                   .add(hash_command_sources(spec_))
                                   .hex();
    return {.experiment = {spec_.name, spec_.constants, machine_name(), "",
                           "command, " + repetition_.text(), source},
            .compiles = spec_.build.mentions("dir") || spec_.run.mentions("dir"),
            .runs_on_cpu = true,
            .writes_sources = true,
            .builds_in_place = !spec_.build.words.empty() && !spec_.build.mentions("dir")};
  }

  Build build(const Trial& trial) override {
    try {
      if (spec_.build.mentions("dir")) execute(spec_.build, trial);
      return {};
    } catch (const CommandFailure& failure) {
      return {failure.measurement.status, failure.measurement.message};
    }
  }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    try {
      const double compile_ms = build_in_place(trial);
      Measurement measurement = measure(trial);
      measurement.compile_ms = compile_ms;
      return measurement;
    } catch (const CommandFailure& failure) {
      return failure.measurement;
    }
  }

 private:
  /// A build that doesn't write to `{dir}` overwrites the last one, so it cannot be done ahead.
  double build_in_place(const Trial& trial) {
    if (spec_.build.words.empty() || spec_.build.mentions("dir") || built_ == trial.configuration) {
      return 0;
    }
    built_.reset();
    const double seconds = execute(spec_.build, trial).seconds;
    built_ = trial.configuration;
    return seconds * 1e3;
  }

  RunResult execute(const CommandSpec::Line& line, const Trial& trial) const {
    const bool building = &line == &spec_.build;
    const double limit = building ? trial.build_timeout_seconds : trial.timeout_seconds;
    trial.allow(limit);
    RunResult result = run_process(spec_.invocation(line, trial.configuration, trial.folder),
                                   {.timeout_seconds = limit, .cancel = trial.cancel});
    if (result.cancelled) throw Cancelled();
    if (result.timed_out) throw CommandFailure(Status::timeout, timeout_message(limit));
    if (result.succeeded()) return result;

    // A shell reports its child's death by a signal as a status above 128.
    const int code = result.status.code;
    const bool crashed = result.status.signal != 0 || (line.shell && code > 128 && code < 160);
    const std::string_view output = trim(result.err.empty() ? result.out : result.err);
    const std::string_view end =
        output.substr(output.size() - std::min(output.size(), kept_output_length));
    const Status status = crashed ? Status::crash : Status::runtime_error;
    throw CommandFailure(
        building ? Status::compile_error : status,
        fmt::format("it {}{}{}", result.status.describe(), end.empty() ? "" : ": ", end));
  }

  Metrics run_once(const Trial& trial) const {
    const RunResult result = execute(spec_.run, trial);
    Metrics metrics = spec_.patterns.empty() ? printed_metrics(result.out) : Metrics{};
    for (const auto& [name, pattern] : spec_.patterns) {
      std::optional<double> value = matched_metric(pattern, result.out);
      if (!value) value = matched_metric(pattern, result.err);
      if (!value) {
        throw CommandFailure(Status::runtime_error,
                             fmt::format("it printed nothing that matches {}", in_quotes(pattern)));
      }
      metrics[name] = *value;
    }
    if (metrics.try_emplace(time_metric, result.seconds * 1e3).first->second < 0) {
      throw CommandFailure(Status::runtime_error, "it printed a negative time");
    }
    return metrics;
  }

  Measurement measure(const Trial& trial) const {
    std::map<std::string, std::vector<double>> series;
    int warmups_left = repetition_.warmup;
    sample_until_stable(repetition_, trial.cutoff_ms, [&] {
      const Metrics metrics = run_once(trial);
      if (warmups_left-- <= 0) {
        for (const auto& [name, value] : metrics) series[name].push_back(value);
      }
      return metrics.at(metrics.contains(trial.metric) ? trial.metric : time_metric);
    });
    Measurement measurement{.samples = series[time_metric]};
    for (const auto& [name, values] : series)
      measurement.metrics[name] = estimate_median(values).median;
    return measurement;
  }

  CommandSpec spec_;
  Repetition repetition_;
  std::optional<Variables> built_;
};

}  // namespace

std::unique_ptr<Runner> make_command_runner(CommandSpec spec, const Repetition& repetition) {
  return std::make_unique<CommandRunner>(std::move(spec), repetition);
}

}  // namespace tilewise
