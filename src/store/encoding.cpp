#include "store/encoding.hpp"

#include <algorithm>
#include <cmath>

#include "base/ranges.hpp"
#include "space/json_values.hpp"

namespace tilewise {

std::string encode_value(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::boolean: return value.truthy() ? "true" : "false";
    case Value::Kind::integer: return value.repr();
    case Value::Kind::real: return std::isfinite(value.as_real()) ? value.repr() : "null";
    case Value::Kind::string: return json_string(value.as_string());
    case Value::Kind::list: return encode_each("[]", value.as_list(), encode_value);
    case Value::Kind::none: break;
  }
  return "null";
}

std::string encode_strings(const std::vector<std::string>& strings) {
  return encode_each("[]", strings, json_string);
}

std::string encode_variables(const Variables& variables, const std::vector<std::string>& names) {
  auto members = transformed(variables, [](const auto& member) { return &member; });
  if (!names.empty()) {
    std::ranges::stable_sort(
        members, {}, [&](const auto* member) { return std::ranges::find(names, member->first); });
  }
  return encode_each("{}", members, [](const auto* member) {
    return json_string(member->first) + ':' + encode_value(member->second);
  });
}

std::string encode_metrics(const Metrics& metrics) {
  return encode_each("{}", metrics, [](const auto& metric) {
    return json_string(metric.first) + ':' + encode_value(metric.second);
  });
}

std::string encode_objectives(const std::vector<Objective>& objectives) {
  return encode_each("[]", objectives,
                     [](const Objective& objective) { return json_string(objective.text()); });
}

Variables decode_variables(std::string_view json, std::string origin) {
  return read_variables(JsonDocument(json, std::move(origin)).root());
}

std::vector<std::string> read_strings(const JsonView& json) {
  return transformed(json.items(), &JsonView::text);
}

std::vector<Objective> read_objectives(const JsonView& json) {
  return transformed(read_strings(json), Objective::parse);
}

Metrics read_metrics(const JsonView& json) {
  Metrics metrics;
  for (const auto& [name, value] : json.members()) {
    if (!value.is_null()) metrics[name] = value.real();
  }
  return metrics;
}

}  // namespace tilewise
