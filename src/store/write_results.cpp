#include "store/write_results.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/json.hpp"
#include "store/encoding.hpp"
#include "store/result_formats.hpp"
#include "store/timestamp.hpp"

namespace tilewise {
namespace {

std::string t4_metadata(const Results& results) {
  const Experiment& experiment = results.experiment;
  return fmt::format(R"({{"timeunit":"milliseconds","tilewise":{{"version":{},"kernel":{},)"
                     R"("problem":{},"device":{},"versions":{},"method":{},"source":{},)"
                     R"("objectives":{}}}}})",
                     formats::t4_extension_version, json_string(experiment.kernel),
                     encode_variables(experiment.problem), json_string(experiment.device),
                     json_string(experiment.versions), json_string(experiment.method),
                     json_string(experiment.source), encode_objectives(results.objectives));
}

/// As in Kernel Tuner's files, a failure's objectives have the kind of failure for a value.
std::string t4_measurements(const Measurement& measurement, const Results& results,
                            const std::vector<std::string>& metrics) {
  std::vector<std::pair<std::string, Value>> items;
  if (measurement.ok()) {
    for (const std::string& name : metrics) {
      if (const auto value = measurement.metric(name)) items.emplace_back(name, *value);
    }
  } else {
    for (const Objective& objective : results.objectives) {
      items.emplace_back(objective.metric, std::string(status_name(measurement.status)));
    }
  }
  return encode_each("[]", items, [](const auto& item) {
    return fmt::format(R"({{"name":{},"value":{},"unit":"{}"}})", json_string(item.first),
                       encode_value(item.second), metric_unit(item.first));
  });
}

std::string t4_record(const Record& record, const Results& results,
                      const std::vector<std::string>& metrics) {
  const Measurement& measured = record.measurement;
  std::string json = fmt::format(
      R"({{"configuration":{},"invalidity":"{}","correctness":{},"measurements":{},)"
      R"("objectives":{},"times":{{"compilation_time":{},"runtimes":{}}},"status":"{}")",
      encode_variables(record.configuration, results.parameters),
      formats::t4_invalidity(measured.status), measured.ok() ? 1 : 0,
      t4_measurements(measured, results, metrics),
      encode_each("[]", results.objectives,
                  [](const auto& aim) { return json_string(aim.metric); }),
      measured.compile_ms, encode_each("[]", measured.samples, encode_value),
      status_name(measured.status));
  if (!measured.message.empty()) json += R"(,"message":)" + json_string(measured.message);
  if (record.run != 0) json += fmt::format(R"(,"run":{})", record.run);
  if (record.timestamp != 0) {
    json += fmt::format(R"(,"timestamp":"{}")", timestamp_text(record.timestamp));
  }
  return json + '}';
}

}  // namespace

std::string t4_json(const Results& results) {
  const std::vector<std::string> metrics = results.metric_names();
  std::string json = fmt::format("{{\"schema_version\":\"1.0.0\",\n\"metadata\":{},\n\"results\":[",
                                 t4_metadata(results));
  std::string_view separator = "\n";
  for (const Record& record : results.records) {
    json += std::exchange(separator, ",\n");
    json += t4_record(record, results, metrics);
  }
  return json + "\n]}\n";
}

}  // namespace tilewise
