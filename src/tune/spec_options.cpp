#include "tune/spec_options.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/text.hpp"
#include "measure/spec_fields.hpp"

namespace tilewise {
namespace {

void read_search_section(const JsonView& section, SearchOptions& options) {
  // Other tuners' names for what we have too.
  static const std::map<std::string, std::string> aliases{
      {"brute_force", "exhaustive"}, {"deterministic", "exhaustive"}, {"random_sample", "random"}};
  const JsonView name = section.at("Name");
  const auto alias = aliases.find(lower(name.text()));
  const std::string wanted = alias == aliases.end() ? lower(name.text()) : alias->second;
  if (std::ranges::count(strategy_names(), wanted) > 0) {
    options.strategy = wanted;
  } else {
    note("{}: there is no strategy {}, so it is ignored", name.place(), in_quotes(name.text()));
  }
}

void read_budget(const JsonView& budget, const Space& space, SearchOptions& options) {
  const JsonView amount = budget.at("BudgetValue");
  if (!(amount.real() > 0)) amount.expected("a positive number");
  const std::size_t type = read_choice(
      budget.at("Type"), {"TuningDuration", "ConfigurationCount", "ConfigurationFraction"});
  if (type == 0) {
    options.time_limit_seconds = amount.real();
    return;
  }
  const double count = std::ceil(amount.real() * (type == 1 ? 1 : space.count().estimate));
  options.budget =
      std::min(static_cast<std::size_t>(std::min(count, 1e18)), options.budget.value_or(SIZE_MAX));
}

void read_objectives(const TuningSpec& spec, SearchOptions& options) {
  if (const auto named = spec.root().find("Objectives")) {
    options.objectives.clear();
    for (const JsonView& item : one_or_many(*named))
      options.objectives.push_back(Objective::parse(item.text()));
    if (options.objectives.empty()) named->expected("at least one metric");
    return;
  }
  const auto general = spec.root().find("General");
  if (!general || !general->find("Objective")) return;
  Objective objective = Objective::parse(general->at("Objective").text());
  if (general->find("Minimize"))
    objective = {objective.metric, !general->boolean_or("Minimize", true)};
  if (lower(objective.metric) == time_metric) objective.metric = time_metric;
  if (spec.is_command() || !metric_unit(objective.metric).empty() ||
      std::ranges::count(options.metrics, objective.metric, &DerivedMetric::name) > 0) {
    options.objectives = {objective};
  } else {
    note("{}: Metrics has no formula for {}, so it is ignored", general->at("Objective").place(),
         in_quotes(objective.metric));
  }
}

}  // namespace

bool check_metrics(const TuningSpec& spec, const SearchOptions& options) {
  if (!spec.root().find("KernelSpecification")) return false;
  std::vector<std::string> metrics{time_metric, energy_metric, power_metric};
  if (spec.is_cuda()) {
    metrics.insert(metrics.end(),
                   {occupancy_metric, registers_metric, shared_bytes_metric, spill_bytes_metric});
  }
  std::vector<std::string> used;
  for (const auto& [name, formula, function] : options.metrics) {
    auto known = names_with(spec.space().names(), spec.constants());
    known.insert(known.end(), metrics.begin(), metrics.end());
    formula.check_names(known);
    used.insert(used.end(), formula.names().begin(), formula.names().end());
    metrics.push_back(name);
  }
  for (const Objective& objective : options.objectives) {
    if (std::ranges::count(metrics, objective.metric) == 0) {
      reject("the objective {} is not one of {}; define it under Metrics, or with --metric",
             in_quotes(objective.metric), join(metrics, ", "));
    }
    used.push_back(objective.metric);
  }
  return std::ranges::count(used, energy_metric) + std::ranges::count(used, power_metric) > 0;
}

SearchOptions read_search_options(const TuningSpec& spec) {
  const JsonView root = spec.root();
  SearchOptions options;
  if (const auto section = root.find("Search")) read_search_section(*section, options);
  for (const JsonView& budget : items_of(root, "Budget"))
    read_budget(budget, spec.space(), options);
  if (const auto metrics = root.find("Metrics")) {
    for (const auto& [name, formula] : metrics->members()) {
      options.metrics.push_back({name, Expression(formula.text(), formula.place())});
    }
  }
  read_objectives(spec, options);
  if (const auto timing = root.find("Timing")) {
    options.keep_spills = timing->boolean_or("KeepSpills", false);
    options.timeout_seconds = timing->real_or("Timeout", options.timeout_seconds);
    options.build_timeout_seconds = timing->real_or("BuildTimeout", options.build_timeout_seconds);
  }
  return options;
}

DerivedMetric parse_derived_metric(std::string_view text) {
  const std::size_t sign = text.find('=');
  const std::string name(trim(text.substr(0, sign)));
  if (sign == std::string_view::npos || name.empty()) {
    reject("the metric {} is not NAME=FORMULA, as in 'GB/s=8*N/time/1e6'", in_quotes(text));
  }
  return {name, Expression(std::string(trim(text.substr(sign + 1))), "the metric " + name)};
}

}  // namespace tilewise
