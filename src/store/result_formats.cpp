#include "store/result_formats.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "space/json_values.hpp"
#include "space/limits.hpp"
#include "store/encoding.hpp"
#include "store/timestamp.hpp"

namespace tilewise::formats {
namespace {

/// Takes a number in quotes for the number.
std::optional<double> figure_in(const JsonView& json) {
  if (json.is_text()) return to_real(json.text());
  if (json.is_boolean()) return json.boolean() ? 1 : 0;
  return json.is_number() ? std::optional(json.real()) : std::nullopt;
}

void keep_metric(Measurement& measurement, const std::string& name, const JsonView& json) {
  if (const auto figure = figure_in(json)) measurement.metrics[name] = *figure;
}

void read_samples(const JsonView& json, Measurement& measurement) {
  if (!json.is_array()) return;
  for (const JsonView& item : json.items()) {
    if (const auto sample = figure_in(item)) measurement.samples.push_back(*sample);
  }
}

std::int64_t timestamp_at(const JsonView& json, std::string_view key) {
  const std::optional<JsonView> found = json.find(key);
  return found && found->is_text() ? parse_timestamp(found->text()) : 0;
}

/// As null, NaN and the infinities would pass for one setting.
Value read_setting(const JsonView& json) {
  if (json.is_not_finite()) json.refuse("a parameter is NaN or infinite");
  if (json.is_array()) std::ranges::for_each(json.items(), read_setting);
  return read_scalar(json);
}

void add_setting(Entry& entry, const std::string& name, Value value, const JsonView& json) {
  if (entry.record.configuration.insert_or_assign(name, std::move(value)).second)
    add_parameter(entry.parameters, name, json);
}

/// Makes a record consistent: a failure has no figures, and a success has possible ones.
void settle(Measurement& measurement, const JsonView& json) {
  if (measurement.ok() && measurement.metrics.empty()) {
    measurement.status = Status::runtime_error;
    measurement.message = "the file gives no figure for it";
  }
  if (!measurement.ok()) {
    measurement.metrics.clear();
    measurement.samples.clear();
  }
  if (const double time = measurement.metric(time_metric).value_or(0); time < 0) {
    json.refuse(fmt::format("the time {} is negative; correct or remove this result", time));
  }
}

Status kernel_tuner_failure(const std::string& error) {
  if (error.starts_with("InvalidConfig")) return Status::invalid;
  return error.starts_with("CompilationFailed") ? Status::compile_error : Status::runtime_error;
}

bool is_kernel_tuner_overhead(const std::string& key) {
  return key == "verification_time" || key == "benchmark_time" || key == "strategy_time" ||
         key == "framework_time";
}

Status read_ktt_status(const JsonView& json) {
  const std::string name = json.text();
  if (name == "Ok") return Status::ok;
  if (name == "ComputationFailed") return Status::runtime_error;
  if (name == "ValidationFailed") return Status::wrong_answer;
  if (name == "CompilationFailed") return Status::compile_error;
  if (name == "DeviceLimitsExceeded") return Status::invalid;
  json.expected("Ok, or one of KTT's failures");
}

void read_ktt_settings(const JsonView& json, Entry& entry) {
  for (const JsonView& item : json.items()) {
    add_setting(entry, item.at("Name").text(), read_setting(item.at("Value")), json);
  }
}

void read_t4_configuration(const JsonView& json, Entry& entry) {
  if (json.is_array()) return read_ktt_settings(json, entry);
  for (const auto& [name, value] : json.members()) {
    // CLTune's parameters are all numbers, whereas "8" may be a string to the others.
    const bool is_quoted = entry.from_cltune && value.is_text();
    add_setting(entry, name, is_quoted ? Value::from_text(value.text()) : read_setting(value),
                json);
  }
}

Status read_t4_invalidity(const JsonView& json) {
  for (const Status status : {Status::ok, Status::invalid, Status::compile_error,
                              Status::runtime_error, Status::wrong_answer, Status::timeout}) {
    if (json.text() == t4_invalidity(status)) return status;
  }
  json.expected("one of correct, constraints, compile, runtime, correctness or timeout");
}

void read_t4_times(const JsonView& json, Measurement& measurement) {
  if (const auto samples = json.find("runtimes")) read_samples(*samples, measurement);
  for (const char* key : {"compilation", "compilation_time"}) {
    if (const auto time = json.find(key)) measurement.compile_ms = figure_in(*time).value_or(0);
  }
}

void read_t4_measurements(const JsonView& json, Entry& entry) {
  for (const JsonView& item : json.items()) {
    const std::string name = item.at("name").text();
    if (const auto value = item.find("value")) keep_metric(entry.record.measurement, name, *value);
    if (const std::string unit = item.text_or("unit", ""); !unit.empty()) entry.units[name] = unit;
  }
}

/// Reads the members that only our own T4 files have.
void read_t4_extension(const JsonView& json, Record& record) {
  for (const auto& [key, value] : json.members()) {
    if (key == "run") record.run = std::clamp(figure_in(value).value_or(0), 0.0, 1e9);
    if (!value.is_text()) continue;
    if (key == "message") record.measurement.message = value.text();
    if (key == "status" && value.text() == status_name(Status::crash))
      record.measurement.status = Status::crash;
  }
}

}  // namespace

void add_parameter(std::vector<std::string>& parameters, std::string name, const JsonView& json) {
  if (parameters.size() == max_parameters) {
    json.refuse(fmt::format("there are more than the limit of {} parameters", max_parameters));
  }
  parameters.push_back(std::move(name));
}

Entry read_kernel_tuner_entry(const JsonView& json, const std::vector<std::string>& parameters) {
  Entry entry{.record = {.timestamp = timestamp_at(json, "timestamp")}};
  Measurement& measurement = entry.record.measurement;
  for (const auto& [key, value] : json.members()) {
    if (std::ranges::find(parameters, key) != parameters.end()) {
      entry.record.configuration[key] = read_setting(value);
    } else if (key == "times") {
      read_samples(value, measurement);
    } else if (key == "compile_time") {
      measurement.compile_ms = figure_in(value).value_or(0);
    } else if (value.is_text() && !figure_in(value)) {
      const std::string text = value.text();
      if (key == "__error__" || key == time_metric || text.ends_with("FailedConfig") ||
          text == "InvalidConfig") {
        measurement.status = kernel_tuner_failure(text);
        measurement.message = text;
      }
    } else if (key != "timestamp" && !is_kernel_tuner_overhead(key)) {
      keep_metric(measurement, key, value);
    }
  }
  for (const std::string& name : parameters) {
    if (!entry.record.configuration.contains(name)) {
      json.refuse(fmt::format("a result has no value for the parameter '{}'", name));
    }
  }
  // Early versions wrote a huge time for a failure.
  if (measurement.metric(time_metric) >= 1e20) measurement.status = Status::runtime_error;
  settle(measurement, json);
  return entry;
}

Entry read_ktt_entry(const JsonView& json) {
  Entry entry{.record = {.timestamp = timestamp_at(json, "Timestamp")},
              .kernel = json.text_or("KernelName", "")};
  Measurement& measurement = entry.record.measurement;
  read_ktt_settings(json.at("Configuration"), entry);
  if (entry.parameters.empty()) json.refuse("a result has no Configuration");
  if (const auto status = json.find("Status")) measurement.status = read_ktt_status(*status);
  if (const auto time = json.find("TotalDuration")) measurement.metrics[time_metric] = time->real();
  settle(measurement, json);
  return entry;
}

Entry read_t4_or_cltune_entry(const JsonView& json) {
  Entry entry{.record = {.timestamp = timestamp_at(json, "timestamp")},
              .kernel = json.text_or("kernel", ""),
              .from_cltune = !json.find("configuration")};
  Measurement& measurement = entry.record.measurement;
  if (const auto settings = json.find(entry.from_cltune ? "parameters" : "configuration"))
    read_t4_configuration(*settings, entry);
  if (entry.parameters.empty()) {
    json.refuse("a result has neither a 'configuration' (T4) nor 'parameters' (CLTune)");
  }
  if (const auto times = json.find("times")) read_t4_times(*times, measurement);
  if (const auto fault = json.find("invalidity")) measurement.status = read_t4_invalidity(*fault);
  if (const auto time = json.find(time_metric)) measurement.metrics[time_metric] = time->real();
  if (const auto figures = json.find("measurements")) read_t4_measurements(*figures, entry);
  if (const auto names = json.find("objectives")) entry.objectives = read_strings(*names);
  read_t4_extension(json, entry.record);
  if (measurement.metrics.empty() && !measurement.samples.empty()) {
    const auto& samples = measurement.samples;
    measurement.metrics[time_metric] =
        std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
  }
  settle(measurement, json);
  return entry;
}

std::string_view t4_invalidity(Status status) {
  switch (status) {
    case Status::ok: return "correct";
    case Status::invalid: return "constraints";
    case Status::compile_error: return "compile";
    case Status::wrong_answer: return "correctness";
    case Status::timeout: return "timeout";
    case Status::runtime_error:
    case Status::crash: break;
  }
  return "runtime";
}

}  // namespace tilewise::formats
