#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "space/value.hpp"
#include "store/inputs.hpp"

namespace tilewise {

/// How an attempt to measure a configuration ended. Files hold the names, never the numbers.
enum class Status : std::uint8_t {
  ok,
  invalid,  // ruled out without running: a constraint, or a limit of the device
  compile_error,
  runtime_error,  // a refused launch, a fault on the device, or a non-zero exit
  wrong_answer,
  crash,  // the process was killed by a signal
  timeout,
};

std::string_view status_name(Status status);
std::optional<Status> status_named(std::string_view name);

using Metrics = std::map<std::string, double, std::less<>>;

inline constexpr const char* time_metric = "time";      // milliseconds
inline constexpr const char* energy_metric = "energy";  // joules
inline constexpr const char* power_metric = "power";    // watts

/// Empty for the user's own metrics.
std::string_view metric_unit(std::string_view metric);

/// "1.250 ms", "48.20 µs", "0.2370 J", or the bare number for a metric without a unit.
std::string metric_text(std::string_view metric, double value);

struct Measurement {
  Status status = Status::ok;
  /// Finite, and empty after a failure.
  Metrics metrics;
  /// The timings that the `time` metric summarises, in milliseconds.
  std::vector<double> samples;
  /// What went wrong, such as the compiler's log, or else which clock timed a command.
  std::string message;
  double compile_ms = 0;
  /// What a runner saw it depend on. A store keeps these for a whole experiment, not here.
  Inputs inputs;

  /// Keeps the finite figures. Without any, it is a runtime error.
  static Measurement of(Metrics metrics);
  static Measurement failure(Status status, std::string message);

  bool ok() const { return status == Status::ok; }
  std::optional<double> metric(std::string_view name) const;
  bool operator==(const Measurement&) const = default;
};

/// The line of a failure's message that says most: a compiler's first error, or else the first.
std::string gist(std::string_view message);

/// One measurement of one configuration.
struct Record {
  Variables configuration;
  Measurement measurement;
  /// Tells deliberate repeats apart: 0 in a search, then the round in which leaders were timed
  /// again, or a run's number in a design.
  int run = 0;
  /// Microseconds since 1970 UTC, or 0 if unknown.
  std::int64_t timestamp = 0;

  bool operator==(const Record&) const = default;
};

struct Objective {
  std::string metric = time_metric;
  bool maximize = false;
  /// Whether nobody has said which way is better. Such results can be kept, but not searched.
  bool lacks_direction = false;

  /// Reads "min:NAME", "max:NAME" or "NAME". A bare name has the direction that
  /// `higher_is_better` gives it, or else none.
  static Objective parse(std::string_view text);
  std::string text() const;

  /// Lower is better. Infinite for a failure, a missing metric, or a time of zero or less.
  double cost(const Measurement& measurement) const;
  bool operator==(const Objective&) const = default;
};

/// All that a measurement depends on besides its configuration. Measurements can be compared, or
/// reused, only if their experiments are equal.
struct Experiment {
  std::string kernel;
  /// Sizes, types and layouts.
  Variables problem;
  std::string device;
  /// Of the driver and the compiler.
  std::string versions;
  /// How it was timed, or which tool it came from.
  std::string method;
  /// A hash of the code, its options and its inputs.
  std::string source;

  bool operator==(const Experiment&) const = default;
};

/// One experiment's records, in the order in which they were measured.
struct Results {
  Experiment experiment;
  /// The parameters' names, in their author's order.
  std::vector<std::string> parameters;
  std::vector<Objective> objectives{Objective{}};
  std::vector<Record> records;

  /// The objectives, then every other metric that some record has.
  std::vector<std::string> metric_names() const;
  bool operator==(const Results&) const = default;
};

/// "block=128 unroll=4", in the order of `names` and then alphabetically.
std::string settings_text(const Variables& values, const std::vector<std::string>& names = {});

}  // namespace tilewise
