#include "report/parameter_plot.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/ranges.hpp"
#include "report/plot.hpp"
#include "report/result_tables.hpp"
#include "space/parameter.hpp"
#include "tune/analysis.hpp"

namespace tilewise::report {
namespace {

constexpr std::size_t most_parameter_plots = 48;
constexpr std::size_t most_parameter_dots = 400;
/// With more values than this, numbers lie on a scale, and the rest go unlabelled.
constexpr Level most_labelled_values = 10;

/// A little beyond the worst result.
double failure_level(const Results& results) {
  const std::vector<const Record*> ranked = ranked_records(results);
  const std::string& metric = results.objectives.front().metric;
  const double best = ranked.front()->measurement.metrics.at(metric);
  const double worst = ranked.back()->measurement.metrics.at(metric);
  return best > 0 && worst > 0 ? worst * std::pow(worst / best, 0.15)
                               : worst + (0.15 * (worst - best));
}

Html parameter_plot(const Results& results, const Parameter& tried, double failures_at) {
  const Objective& objective = results.objectives.front();
  const bool is_scale = tried.ordered() && tried.levels() > most_labelled_values;
  Axis x{tried.name(), is_scale ? Axis::Scale::automatic : Axis::Scale::counting};
  if (!is_scale) x.reach = {-0.4, tried.levels() - 0.6};
  for (Level level = 0; level < tried.levels() && tried.levels() <= most_labelled_values; ++level) {
    x.ticks.push_back({static_cast<double>(level), tried.at(level).text()});
  }
  Series worked{"", Series::Mark::dots, Colour::grey};
  Series failed{"", Series::Mark::dots, Colour::red};
  std::map<double, double> best_at;
  const std::size_t stride = (results.records.size() / most_parameter_dots) + 1;
  for (std::size_t i = 0; i < results.records.size(); ++i) {
    const Record& record = results.records[i];
    const Value& value = record.configuration.at(tried.name());
    const double place = is_scale ? value.as_real() : tried.level_of(value).value();
    const std::optional<double> figure = record.measurement.metric(objective.metric);
    if (figure) {
      double& best = best_at.try_emplace(place, *figure).first->second;
      best = objective.maximize ? std::max(best, *figure) : std::min(best, *figure);
    }
    if (i % stride != 0) continue;
    const std::string what = figure ? metric_text(objective.metric, *figure)
                                    : std::string(status_name(record.measurement.status));
    (figure ? worked : failed)
        .points.push_back({place, figure.value_or(failures_at),
                           what + ": " + settings_text(record.configuration, results.parameters)});
  }
  Series best{"", Series::Mark::line, Colour::blue};
  for (const auto& [place, figure] : best_at) best.points.push_back({place, figure});
  return xy_plot(x, {metric_heading(objective.metric), Axis::Scale::automatic},
                 {worked, failed, best}, PlotSize::small);
}

}  // namespace

std::vector<Html> parameter_plots(const Results& results) {
  const double failures_at = failure_level(results);
  std::vector<Html> plots;
  for (const std::string& name : results.parameters) {
    const auto value_in = [&](const Record& record) { return record.configuration.at(name); };
    const Parameter tried = Parameter::choice(name, transformed(results.records, value_in));
    if (tried.levels() > 1 && plots.size() < most_parameter_plots) {
      plots.push_back(parameter_plot(results, tried, failures_at));
    }
  }
  return plots;
}

}  // namespace tilewise::report
