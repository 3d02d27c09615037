#include "store/results.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "store/metric_names.hpp"

namespace tilewise {
namespace {

constexpr std::array<std::string_view, 7> status_names{
    "ok", "invalid", "compile_error", "runtime_error", "wrong_answer", "crash", "timeout"};

std::string four_digits(double value) {
  const double size = std::abs(value);
  if (size >= 1000 && size < 1e9) return fmt::format("{:.0f}", value);
  return value == std::round(value) ? fmt::format("{:g}", value) : fmt::format("{:#.4g}", value);
}

}  // namespace

std::string_view status_name(Status status) {
  return status_names.at(static_cast<std::size_t>(status));
}

std::optional<Status> status_named(std::string_view name) {
  const auto* found = std::ranges::find(status_names, name);
  if (found == status_names.end()) return std::nullopt;
  return static_cast<Status>(found - status_names.begin());
}

std::string_view metric_unit(std::string_view metric) {
  if (metric == time_metric) return "ms";
  if (metric == energy_metric) return "J";
  return metric == power_metric ? "W" : "";
}

std::string metric_text(std::string_view metric, double value) {
  if (metric == time_metric && value > 0 && value < 0.1) return four_digits(value * 1e3) + " µs";
  const std::string_view unit = metric_unit(metric);
  return unit.empty() ? four_digits(value) : fmt::format("{} {}", four_digits(value), unit);
}

Measurement Measurement::of(Metrics metrics) {
  std::erase_if(metrics, [](const auto& metric) { return !std::isfinite(metric.second); });
  if (metrics.empty()) return failure(Status::runtime_error, "it gave no finite figure");
  return {.metrics = std::move(metrics)};
}

Measurement Measurement::failure(Status status, std::string message) {
  return {.status = status, .message = std::move(message)};
}

std::optional<double> Measurement::metric(std::string_view name) const {
  const auto found = metrics.find(name);
  if (found == metrics.end()) return std::nullopt;
  return found->second;
}

std::string gist(std::string_view message) {
  const std::vector<std::string_view> lines = split(trim(message), '\n');
  const auto error = std::ranges::find_if(
      lines, [](std::string_view line) { return line.find("error") != std::string_view::npos; });
  return std::string(trim(error == lines.end() ? lines.front() : *error));
}

Objective Objective::parse(std::string_view text) {
  const bool directed = text.starts_with("min:") || text.starts_with("max:");
  const std::string metric(directed ? text.substr(4) : text);
  if (metric.empty()) {
    reject("the objective '{}' names no metric; write NAME, min:NAME or max:NAME", text);
  }
  const std::optional<bool> higher = directed ? text.starts_with("max:") : higher_is_better(metric);
  return {metric, higher.value_or(false), !higher};
}

std::string Objective::text() const {
  return lacks_direction ? metric : (maximize ? "max:" : "min:") + metric;
}

double Objective::cost(const Measurement& measurement) const {
  const std::optional<double> value = measurement.metric(metric);
  if (!measurement.ok() || !value || (*value <= 0 && names_duration(metric))) {
    return std::numeric_limits<double>::infinity();
  }
  return maximize ? -*value : *value;
}

std::vector<std::string> Results::metric_names() const {
  std::set<std::string_view> others;
  for (const Record& record : records) {
    for (const auto& [name, value] : record.measurement.metrics) others.insert(name);
  }
  std::vector<std::string> names;
  for (const Objective& objective : objectives) {
    names.push_back(objective.metric);
    others.erase(objective.metric);
  }
  names.insert(names.end(), others.begin(), others.end());
  return names;
}

std::string settings_text(const Variables& values, const std::vector<std::string>& names) {
  std::string text;
  const auto add = [&](const std::string& name, const Value& value) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value.text());
  };
  for (const std::string& name : names) {
    if (const auto found = values.find(name); found != values.end()) add(name, found->second);
  }
  for (const auto& [name, value] : values) {
    if (std::ranges::find(names, name) == names.end()) add(name, value);
  }
  return text;
}

}  // namespace tilewise
