#include "tune/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "measure/runner.hpp"
#include "store/metric_names.hpp"

namespace tilewise {

void derive_metrics(Record& record, const Variables& problem,
                    std::span<const DerivedMetric> derived, bool check_names) {
  if (!record.measurement.ok() || derived.empty()) return;
  Metrics& metrics = record.measurement.metrics;
  Variables variables = record.configuration;
  variables.insert(problem.begin(), problem.end());
  variables.insert(metrics.begin(), metrics.end());
  for (const auto& [name, formula, function] : derived) {
    std::vector<std::string> known;
    for (const auto& variable : variables) known.push_back(variable.first);
    if (check_names) formula.check_names(known);
    metrics.erase(name);
    try {
      const double value = function ? function(variables) : formula.evaluate(variables).as_real();
      variables[name] = value;
      if (std::isfinite(value)) metrics[name] = value;
    } catch (const InputError&) {
      variables[name] = std::nan("");
    }
  }
}

bool depends_on_time(std::span<const Objective> objectives,
                     std::span<const DerivedMetric> derived) {
  std::set<std::string> timed{time_metric};
  const auto is_timed = [&](const std::string& name) { return timed.contains(name); };
  for (const auto& [name, formula, function] : derived) {
    if (std::ranges::any_of(formula.names(), is_timed)) timed.insert(name);
  }
  return std::ranges::any_of(objectives, is_timed, &Objective::metric);
}

bool refuse_impossible_time(Measurement& measurement, std::span<const Objective> objectives,
                            std::span<const DerivedMetric> derived) {
  std::vector<std::string> durations;
  // A rate that another tool has worked out from such a time is huge.
  if (depends_on_time(objectives, derived) || objectives.front().maximize) {
    durations.emplace_back(time_metric);
  }
  for (const Objective& objective : objectives) {
    if (names_duration(objective.metric)) durations.push_back(objective.metric);
  }
  for (const std::string& name : durations) {
    const double value = measurement.metric(name).value_or(1);
    if (value > 0) continue;
    measurement.status = Status::runtime_error;
    measurement.message = fmt::format("its {} is {:g}, and no work is so fast", name, value);
    measurement.metrics.clear();
    measurement.samples.clear();
    return true;
  }
  return false;
}

std::vector<double> resource_features(const Metrics& metrics) {
  constexpr std::array names{registers_metric, shared_bytes_metric, occupancy_metric};
  if (!std::ranges::all_of(names, [&](const char* name) { return metrics.contains(name); }))
    return {};
  // From 16 to 256 registers, and from 1 to 256 KiB.
  return {std::log2(std::max(metrics.at(registers_metric), 16.0) / 16) / 4,
          std::log2(std::max(metrics.at(shared_bytes_metric), 1024.0) / 1024) / 8,
          std::sqrt(std::max(metrics.at(occupancy_metric), 0.0) / 100)};
}

double spill_bytes(const Metrics& metrics) {
  const auto found = metrics.find(spill_bytes_metric);
  return found == metrics.end() ? 0 : found->second;
}

bool drop_if_it_spills(Build& build) {
  if (build.status != Status::ok || spill_bytes(build.resources) == 0) return false;
  build.status = Status::invalid;
  build.message = fmt::format("{} {} bytes of registers", spill_mark, spill_bytes(build.resources));
  return true;
}

void require_direction(const Objective& objective) {
  if (!objective.lacks_direction) return;
  reject("is a lower or a higher '{0}' better? Give the objective as min:{0} or max:{0}",
         objective.metric);
}

}  // namespace tilewise
