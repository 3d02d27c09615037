#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "store/results.hpp"

namespace tilewise {

/// What there is to know about a runner before it runs.
struct RunnerTraits {
  Experiment experiment;
  /// Whether `build` has work to do.
  bool compiles = false;
  /// Whether what is timed runs on the CPU, where a compiler beside it would slow it.
  bool runs_on_cpu = false;
  /// Whether a second run can give another figure.
  bool noisy = true;
  /// Whether running it may itself change the files behind `experiment.source`.
  bool writes_sources = false;
  /// Whether each build overwrites the last, so that two such runners can't work at once.
  bool builds_in_place = false;
  /// How many GPUs there are to choose among. None, for work that doesn't run on one.
  int gpus = 0;
};

/// One configuration to build and run.
struct Trial {
  Variables configuration;
  /// The metric that must settle, where a runner repeats and has a choice.
  std::string metric = time_metric;
  /// Once its time is known to be above this, it has lost, and precision would be wasted on it.
  std::optional<double> cutoff_ms;
  /// The limit on each launch.
  double timeout_seconds = 60;
  double build_timeout_seconds = 300;
  /// An empty folder that lasts from the build to the last run, if the runner compiles.
  std::filesystem::path folder;
  /// Once this is true, the runner may throw Cancelled.
  const std::atomic<bool>* cancel = nullptr;
  /// Whoever hosts the runner may kill it unless it returns, or calls this again, in so many
  /// seconds. The limit on a build or a launch applies until the first call.
  std::function<void(double seconds)> allow = [](double) {};
  /// Whether the measurement should come with its `inputs`.
  bool watch_inputs = false;
  /// Whether the metric `time` decides anything, so that doubt about it must stop the search.
  bool needs_time = false;
  /// Whether one sample will do, where each is a whole program's run.
  bool is_rough = false;
  /// Whether a kernel's outputs after one launch should be left in `folder`, as `output_file`s.
  bool keeps_outputs = false;
  /// Says what is wrong with those, if anything is. It is called where the search runs.
  std::function<std::optional<std::string>(const Trial&)> verify;
  /// Whether no run will follow, so that `build` must do all the building that there is.
  bool builds_only = false;

  std::filesystem::path output_file(std::size_t argument) const {
    return folder / fmt::format("output{}.bin", argument);
  }

  void start_launch() const { allow(timeout_seconds); }
};

struct Binary {
  std::string code;
  /// The kernel's name in the code.
  std::string entry;
};

struct Build {
  Status status = Status::ok;
  std::string message;
  /// One for each kernel.
  std::vector<Binary> binaries;
  Inputs inputs;
  /// What the compiler's report tells of the configuration, such as its registers.
  Metrics resources;
};

class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

/// The runner's machine has gone, through no fault of the configuration. Another may take over.
class WorkerLost : public Error {
 public:
  using Error::Error;
};

/// What the results so far depend on has changed, so later ones would not compare with them.
class InputsChanged : public Error {
 public:
  explicit InputsChanged(std::string_view what)
      : Error(fmt::format("{} changed during the search", what)) {}
};

/// Turns a configuration into a measurement, or into a named kind of failure. An exception means
/// that no configuration could do better, and ends the search.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual RunnerTraits describe() = 0;

  /// Called from several threads at once, and while another configuration runs.
  virtual Build build(const Trial& /*trial*/) { return {}; }

  /// Does what all runs share, such as allocating inputs. Called once, before the first run.
  virtual void start() {}

  virtual Measurement run(const Trial& trial, const Build& build) = 0;

  /// The digests that these inputs have now, where the runner works.
  virtual Inputs inspect(const Inputs& /*inputs*/) { return {}; }
};

// A CUDA kernel's resources. Occupancy is the percentage of an SM's warps that it keeps resident.
inline constexpr const char* registers_metric = "registers";
inline constexpr const char* shared_bytes_metric = "shared_bytes";
inline constexpr const char* spill_bytes_metric = "spill_bytes";
inline constexpr const char* occupancy_metric = "occupancy";

/// How the message starts for a configuration that was built, but was not worth a run.
inline constexpr std::string_view dropped_mark = "not run: ";

inline constexpr std::string_view spill_mark = "not run: it spills";

inline bool was_dropped(const Measurement& measurement) {
  return measurement.status == Status::invalid && measurement.message.starts_with(dropped_mark);
}

/// The `message` of a command's measurement. A search must not rank one kind against the other.
inline constexpr const char* timed_by_program = "the time is the program's own";
inline constexpr const char* timed_by_wall_clock = "the time is the wall time";

/// The message of a timeout, by which a later search knows whether its own limit is the same.
inline std::string timeout_message(double seconds) {
  return fmt::format("no answer within {:g} s", seconds);
}

}  // namespace tilewise
