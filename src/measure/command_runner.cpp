#include "measure/command_runner.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "measure/command_spec.hpp"
#include "measure/input_watcher.hpp"
#include "measure/machine.hpp"
#include "measure/printed_metrics.hpp"
#include "measure/printed_time.hpp"
#include "measure/source_files.hpp"
#include "measure/variable_watcher.hpp"

namespace tilewise {
namespace {

constexpr std::size_t kept_output_length = 4000;

/// One run of the command that went wrong.
struct CommandFailure : std::exception {
  CommandFailure(Status status, std::string message)
      : measurement(Measurement::failure(status, std::move(message))) {}
  Measurement measurement;
};

class CommandRunner final : public Runner {
 public:
  CommandRunner(CommandSpec spec, const Repetition& repetition)
      : spec_(std::move(spec)),
        repetition_(repetition),
        sources_(command_sources(spec_)),
        watcher_(spec_.folder, spec_.ignored),
        variables_(spec_.folder, spec_.section_text) {}

  RunnerTraits describe() override {
    const std::string source =
        Hasher().add(spec_.section_text).add(spec_.folder.string()).add(hash_files(sources_)).hex();
    return {.experiment = {spec_.name, spec_.constants, machine_name(), "",
                           "command, " + repetition_.text(), source},
            .compiles = spec_.build.mentions("dir") || spec_.run.mentions("dir"),
            .runs_on_cpu = true,
            .writes_sources = true,
            .builds_in_place = !spec_.build.words.empty() && !spec_.build.mentions("dir")};
  }

  Build build(const Trial& trial) override {
    const bool builds_now = spec_.build.mentions("dir") || trial.builds_only;
    if (!builds_now || spec_.build.words.empty()) return {};
    return watched(trial, [&](FileAccesses* seen) -> Build {
      try {
        for (const auto& left : std::filesystem::directory_iterator(trial.folder)) remove_all(left);
        execute(spec_.build, trial, seen);
        return {};
      } catch (const CommandFailure& failure) {
        return {failure.measurement.status, failure.measurement.message};
      }
    });
  }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    return watched(trial, [&](FileAccesses* seen) {
      try {
        const double compile_ms = build_in_place(trial, seen);
        Measurement measurement = measure(trial, seen);
        measurement.compile_ms = compile_ms;
        return measurement;
      } catch (const CommandFailure& failure) {
        return failure.measurement;
      }
    });
  }

  Inputs inspect(const Inputs& inputs) override { return watcher_.inspect(inputs); }

 private:
  /// Calls `step` with where to trace to, or with null. It may be called again.
  template <typename Step>
  std::invoke_result_t<Step, FileAccesses*> watched(const Trial& trial, const Step& step) {
    if (!trial.watch_inputs) return step(nullptr);
    auto result = watcher_.watch(
        [&](FileAccesses& seen) {
          for (const auto& file : sources_) seen.files.try_emplace(file.lexically_normal());
          return step(&seen);
        },
        trial.folder);
    result.inputs.merge(watcher_.inspect(variables_.variables_for(result.inputs)));
    return result;
  }

  /// A build that doesn't write to `{dir}` overwrites the last one, so it cannot be done ahead.
  double build_in_place(const Trial& trial, FileAccesses* seen) {
    if (spec_.build.words.empty() || spec_.build.mentions("dir") ||
        (built_ == trial.configuration && seen == nullptr)) {
      return 0;
    }
    built_.reset();
    const double seconds = execute(spec_.build, trial, seen).seconds;
    built_ = trial.configuration;
    return seconds * 1e3;
  }

  RunResult execute(const CommandSpec::Line& line, const Trial& trial, FileAccesses* seen) const {
    const bool building = &line == &spec_.build;
    const double limit = building ? trial.build_timeout_seconds : trial.timeout_seconds;
    RunResult result;
    const auto start_and_wait = [&](const BeginTrace& begin) {
      trial.allow(limit);
      Invocation call = spec_.invocation(line, trial.configuration, trial.folder);
      if (begin) call.before_start = begin;
      result = run_process(call, {.timeout_seconds = limit, .cancel = trial.cancel});
    };
    if (seen != nullptr) trace_file_accesses(*seen, start_and_wait);
    const bool failed = !result.succeeded() && !result.timed_out && !result.cancelled;
    if (seen == nullptr || (failed && seen->interruptions > 0)) start_and_wait(nullptr);
    trial.allow(trial.build_timeout_seconds);  // for reading the output, and hashing the inputs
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

  std::optional<double> time_printed_in(const RunResult& result, const Trial& trial) const {
    if (spec_.is_wall_timed) return std::nullopt;
    const PrintedTime printed = printed_time(result.out, result.err);
    if (trial.needs_time && !printed.doubt.empty()) {
      reject(
          "cannot tell the time of '{}': {}; print a line such as 'time: 1.5 ms', or give the "
          R"(CommandSpecification "Metrics": {{"time": "PATTERN"}} or {{"time": "wall"}})",
          spec_.name, printed.doubt);
    }
    if (trial.needs_time && printed.is_void) {
      throw CommandFailure(Status::runtime_error, "it printed a time that is not a number");
    }
    return printed.milliseconds;
  }

  Measurement figures_in(const RunResult& result, const Trial& trial) const {
    Metrics metrics = spec_.patterns.empty() ? printed_metrics(result.out) : Metrics{};
    for (const auto& [name, pattern] : spec_.patterns) {
      std::optional<double> value = matched_metric(pattern, result.out, name == time_metric);
      if (!value) value = matched_metric(pattern, result.err, name == time_metric);
      if (!value) {
        throw CommandFailure(Status::runtime_error,
                             fmt::format("it printed nothing that matches {}", in_quotes(pattern)));
      }
      metrics[name] = *value;
    }
    const std::optional<double> printed = spec_.patterns.contains(time_metric)
                                              ? metrics.at(time_metric)
                                              : time_printed_in(result, trial);
    const double time = metrics[time_metric] = printed.value_or(result.seconds * 1e3);
    if (time < 0 || (time == 0 && trial.needs_time)) {
      throw CommandFailure(Status::runtime_error,
                           fmt::format("it printed a time of {:g}, and no work is so fast", time));
    }
    return {.metrics = std::move(metrics),
            .message = printed ? timed_by_program : timed_by_wall_clock};
  }

  /// The first run is traced. It counts as a sample unless that has slowed what it times.
  Measurement run_once(const Trial& trial, FileAccesses* seen) const {
    if (seen == nullptr) return figures_in(execute(spec_.run, trial, nullptr), trial);
    seen->overhead_seconds = 0;  // that of a build in place
    const RunResult result = execute(spec_.run, trial, seen);
    Measurement figures = figures_in(result, trial);
    const double overhead = seen->overhead_seconds;
    // The few files of a program's start are opened before its own clock starts.
    const bool is_spared = overhead < 0.01 && figures.message == timed_by_program;
    const bool is_slowed = overhead > 0.01 * result.seconds && !is_spared;
    return is_slowed && repetition_.warmup == 0 ? run_once(trial, nullptr) : figures;
  }

  Measurement measure(const Trial& trial, FileAccesses* seen) const {
    Repetition rule = repetition_;
    if (trial.is_rough) rule.max_repeats = 1;
    Measurement measurement;
    std::map<std::string, std::vector<double>> series;
    int warmups_left = rule.warmup;
    sample_until_stable(rule, trial.cutoff_ms, [&] {
      const Measurement once = run_once(trial, std::exchange(seen, nullptr));
      if (warmups_left-- <= 0) {
        for (const auto& [name, value] : once.metrics) series[name].push_back(value);
        if (measurement.message != timed_by_wall_clock) measurement.message = once.message;
      }
      return once.metrics.at(once.metrics.contains(trial.metric) ? trial.metric : time_metric);
    });
    measurement.samples = series[time_metric];
    for (const auto& [name, values] : series)
      measurement.metrics[name] = estimate_median(values).median;
    return measurement;
  }

  CommandSpec spec_;
  Repetition repetition_;
  std::vector<std::filesystem::path> sources_;
  InputWatcher watcher_;
  VariableWatcher variables_;
  std::optional<Variables> built_;
};

}  // namespace

std::unique_ptr<Runner> make_command_runner(CommandSpec spec, const Repetition& repetition) {
  return std::make_unique<CommandRunner>(std::move(spec), repetition);
}

}  // namespace tilewise
