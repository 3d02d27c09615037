#include "store/result_formats.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "space/limits.hpp"
#include "store/timestamp.hpp"

namespace tilewise::formats {
namespace {

/// Takes a number in quotes for the number.
Value unquoted(const Value& value) {
  const std::optional<double> number =
      value.is_string() ? to_real(value.as_string()) : std::nullopt;
  return number ? Value(*number) : value;
}

void keep_metric(Measurement& measurement, const std::string& name, const Value& value) {
  if (value.is_number() && std::isfinite(value.as_real())) {
    measurement.metrics[name] = value.as_real();
  }
}

double number_or_zero(JsonCursor& json) {
  const Value value = unquoted(json.value());
  return value.is_number() && std::isfinite(value.as_real()) ? value.as_real() : 0;
}

void read_samples(JsonCursor& json, Measurement& measurement) {
  if (json.peek() != '[') return json.skip();
  json.elements([&] {
    const Value sample = unquoted(json.value());
    if (sample.is_number() && std::isfinite(sample.as_real())) {
      measurement.samples.push_back(sample.as_real());
    }
  });
}

/// NaN equals nothing, so no configuration that has one could be found again.
bool is_finite_setting(const Value& value) {
  if (value.is_list()) return std::ranges::all_of(value.as_list(), is_finite_setting);
  return !value.is_number() || std::isfinite(value.as_real());
}

/// Returns whether the name is new to the record.
bool set(Record& record, const std::string& name, Value value, const JsonCursor& json) {
  if (!is_finite_setting(value)) {
    json.fault(fmt::format("the parameter {} is NaN or infinite", in_quotes(name)));
  }
  return record.configuration.insert_or_assign(name, std::move(value)).second;
}

void add_setting(Entry& entry, const std::string& name, Value value, const JsonCursor& json) {
  if (set(entry.record, name, std::move(value), json)) add_parameter(entry.parameters, name, json);
}

/// Makes a record consistent: a failure has no figures, and a success has possible ones.
void settle(Measurement& measurement) {
  if (measurement.ok() && measurement.metrics.empty()) {
    measurement.status = Status::runtime_error;
    measurement.message = "the file gives no figure for it";
  }
  if (measurement.ok()) return;
  measurement.metrics.clear();
  measurement.samples.clear();
}

void check_time(const Measurement& measurement, const JsonCursor& json) {
  if (const double time = measurement.metric(time_metric).value_or(0); time < 0) {
    json.fault(fmt::format("the time {} is negative; correct or remove this result", time));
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

Status read_ktt_status(JsonCursor& json) {
  const std::string name = json.string();
  if (name == "Ok") return Status::ok;
  if (name == "ComputationFailed") return Status::runtime_error;
  if (name == "ValidationFailed") return Status::wrong_answer;
  if (name == "CompilationFailed") return Status::compile_error;
  if (name == "DeviceLimitsExceeded") return Status::invalid;
  json.fault(fmt::format("the Status {} is neither Ok nor one of KTT's failures", in_quotes(name)));
}

/// Reads `{"Name": ..., "Value": ...}`.
void read_ktt_setting(JsonCursor& json, Entry& entry) {
  Variables pair = json.variables();
  if (!pair["Name"].is_string() || !pair.contains("Value")) {
    json.fault("each item of a configuration needs a Name and a Value");
  }
  add_setting(entry, pair["Name"].as_string(), pair["Value"], json);
}

void read_t4_configuration(JsonCursor& json, Entry& entry) {
  if (json.peek() == '[') return json.elements([&] { read_ktt_setting(json, entry); });
  json.members([&](const std::string& name) {
    const Value value = json.value();
    // CLTune's parameters are all numbers, whereas "8" may be a string to the others.
    const bool is_quoted = entry.from_cltune && value.is_string();
    add_setting(entry, name, is_quoted ? Value::from_text(value.as_string()) : value, json);
  });
}

Status read_t4_invalidity(JsonCursor& json) {
  const std::string name = json.string();
  for (const Status status : {Status::ok, Status::invalid, Status::compile_error,
                              Status::runtime_error, Status::wrong_answer, Status::timeout}) {
    if (name == t4_invalidity(status)) return status;
  }
  json.fault(
      fmt::format("the invalidity '{}' is not one of correct, constraints, compile, "
                  "runtime, correctness or timeout",
                  name));
}

void read_t4_times(JsonCursor& json, Measurement& measurement) {
  json.members([&](const std::string& key) {
    if (key == "runtimes") {
      read_samples(json, measurement);
    } else if (key == "compilation_time" || key == "compilation") {
      measurement.compile_ms = number_or_zero(json);
    } else {
      json.skip();
    }
  });
}

void read_t4_measurements(JsonCursor& json, Entry& entry) {
  json.elements([&] {
    Variables item = json.variables();
    if (!item["name"].is_string()) json.fault("a measurement has no name");
    const std::string& name = item["name"].as_string();
    keep_metric(entry.record.measurement, name, unquoted(item["value"]));
    if (item["unit"].is_string() && item["unit"].truthy()) entry.units[name] = item["unit"].text();
  });
}

/// Reads the members that only our own T4 files have.
bool read_t4_extension(JsonCursor& json, const std::string& key, Record& record, bool& crashed) {
  if (key == "status") {
    crashed = json.value() == Value(std::string(status_name(Status::crash)));
  } else if (key == "message") {
    record.measurement.message = json.value().text();
  } else if (key == "run") {
    record.run = static_cast<int>(std::clamp(number_or_zero(json), 0.0, 1e9));
  } else {
    return false;
  }
  return true;
}

}  // namespace

void add_parameter(std::vector<std::string>& parameters, std::string name, const JsonCursor& json) {
  if (parameters.size() == max_parameters) {
    json.fault(fmt::format("there are more than the limit of {} parameters", max_parameters));
  }
  parameters.push_back(std::move(name));
}

Entry read_kernel_tuner_entry(JsonCursor& json, const std::vector<std::string>& parameters) {
  Entry entry;
  Measurement& measurement = entry.record.measurement;
  json.members([&](const std::string& key) {
    if (std::ranges::find(parameters, key) != parameters.end()) {
      set(entry.record, key, json.value(), json);
    } else if (key == "times") {
      read_samples(json, measurement);
    } else if (key == "compile_time") {
      measurement.compile_ms = number_or_zero(json);
    } else if (key == "timestamp") {
      entry.record.timestamp = parse_timestamp(json.value().text());
    } else if (const Value value = unquoted(json.value()); value.is_string()) {
      const std::string& text = value.as_string();
      if (key == "__error__" || key == time_metric || text.ends_with("FailedConfig") ||
          text == "InvalidConfig") {
        measurement.status = kernel_tuner_failure(text);
        measurement.message = text;
      }
    } else if (!is_kernel_tuner_overhead(key)) {
      keep_metric(measurement, key, value);
    }
  });
  for (const std::string& name : parameters) {
    if (!entry.record.configuration.contains(name)) {
      json.fault(fmt::format("a result has no value for the parameter '{}'", name));
    }
  }
  // Early versions wrote a huge time for a failure.
  if (measurement.metric(time_metric) >= 1e20) measurement.status = Status::runtime_error;
  settle(measurement);
  check_time(measurement, json);
  return entry;
}

Entry read_ktt_entry(JsonCursor& json) {
  Entry entry;
  Measurement& measurement = entry.record.measurement;
  json.members([&](const std::string& key) {
    if (key == "Configuration") {
      json.elements([&] { read_ktt_setting(json, entry); });
    } else if (key == "KernelName") {
      entry.kernel = json.string();
    } else if (key == "Status") {
      measurement.status = read_ktt_status(json);
    } else if (key == "TotalDuration") {
      keep_metric(measurement, time_metric, json.number());
    } else if (key == "Timestamp") {
      entry.record.timestamp = parse_timestamp(json.value().text());
    } else {
      json.skip();
    }
  });
  if (entry.parameters.empty()) json.fault("a result has no Configuration");
  settle(measurement);
  check_time(measurement, json);
  return entry;
}

Entry read_t4_or_cltune_entry(JsonCursor& json) {
  Entry entry;
  Measurement& measurement = entry.record.measurement;
  bool crashed = false;
  json.members([&](const std::string& key) {
    if (key == "configuration" || key == "parameters") {
      entry.from_cltune = key == "parameters";
      read_t4_configuration(json, entry);
    } else if (key == "times") {
      read_t4_times(json, measurement);
    } else if (key == "invalidity") {
      measurement.status = read_t4_invalidity(json);
    } else if (key == "measurements") {
      read_t4_measurements(json, entry);
    } else if (key == "objectives") {
      json.elements([&] { entry.objectives.push_back(json.string()); });
    } else if (key == "timestamp") {
      entry.record.timestamp = parse_timestamp(json.value().text());
    } else if (key == "kernel") {
      entry.kernel = json.string();
    } else if (key == time_metric) {
      keep_metric(measurement, time_metric, json.number());
    } else if (!read_t4_extension(json, key, entry.record, crashed)) {
      json.skip();
    }
  });
  if (entry.parameters.empty()) {
    json.fault("a result has neither a 'configuration' (T4) nor 'parameters' (CLTune)");
  }
  if (crashed) measurement.status = Status::crash;
  if (measurement.metrics.empty() && !measurement.samples.empty()) {
    const auto& samples = measurement.samples;
    measurement.metrics[time_metric] =
        std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
  }
  settle(measurement);
  check_time(measurement, json);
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
