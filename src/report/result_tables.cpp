#include "report/result_tables.hpp"

#include <algorithm>

#include "store/timestamp.hpp"
#include "tune/analysis.hpp"

namespace tilewise::report {
namespace {

std::vector<std::string> varied_parameters(const Results& results) {
  std::vector<std::string> varied = results.parameters;
  std::erase_if(varied, [&](const std::string& name) {
    return results.records.size() > 1 &&
           std::ranges::all_of(results.records, [&](const Record& record) {
             return setting_cell(record.configuration, name).value() ==
                    setting_cell(results.records.front().configuration, name).value();
           });
  });
  return varied;
}

void append_missing(std::vector<std::string>& names, const std::vector<std::string>& more) {
  for (const std::string& name : more) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
}

}  // namespace

Cell setting_cell(const Variables& configuration, const std::string& name) {
  const auto found = configuration.find(name);
  if (found == configuration.end()) return {};
  const Value& value = found->second;
  if (value.is_integer()) return value.as_integer();
  return value.is_number() ? Cell(value.as_real()) : Cell(value.text());
}

ResultTable records_table(std::span<const Results> all) {
  std::vector<std::string> parameters;
  std::vector<std::string> metrics;
  for (const Results& results : all) {
    append_missing(parameters, results.parameters);
    append_missing(metrics, results.metric_names());
  }
  std::vector<Column> columns{{"kernel"}, {"problem"},   {"device"}, {"versions"}, {"method"},
                              {"source"}, {"timestamp"}, {"run"},    {"status"}};
  const auto add_column = [&](const std::string& name, const char* prefix) {
    columns.push_back({std::ranges::count(columns, name, &Column::key) > 0 ? prefix + name : name});
  };
  for (const std::string& name : parameters) add_column(name, "parameter.");
  for (const std::string& name : metrics) add_column(name, "metric.");

  ResultTable table(std::move(columns));
  for (const Results& results : all) {
    const Experiment& of = results.experiment;
    const std::string problem = settings_text(of.problem);
    for (const auto& [configuration, measurement, run, timestamp] : results.records) {
      std::vector<Cell> row{of.kernel,
                            problem,
                            of.device,
                            of.versions,
                            of.method,
                            of.source,
                            timestamp == 0 ? Cell() : Cell(timestamp_text(timestamp)),
                            run,
                            status_name(measurement.status)};
      for (const std::string& name : parameters) row.push_back(setting_cell(configuration, name));
      for (const std::string& name : metrics) row.emplace_back(measurement.metric(name));
      table.add_row(std::move(row));
    }
  }
  return table;
}

ResultTable experiments_table(std::span<const Store::Entry> entries) {
  ResultTable table({{"experiment"}, {"results"}, {"kernel"}, {"problem"}, {"device"}, {"method"}});
  for (const Store::Entry& entry : entries) {
    const Experiment& of = entry.results.experiment;
    table.add_row(
        {entry.id, entry.count, of.kernel, settings_text(of.problem), of.device, of.method});
  }
  return table;
}

ResultTable configurations_table(const Results& results, std::span<const Record* const> records) {
  const std::vector<std::string> parameters = varied_parameters(results);
  std::vector<Column> columns;
  for (const Objective& objective : results.objectives)
    columns.push_back({metric_heading(objective.metric)});
  for (const std::string& name : parameters) columns.push_back({name});
  ResultTable table(std::move(columns));
  for (const Record* record : records) {
    std::vector<Cell> row;
    for (const Objective& objective : results.objectives)
      row.emplace_back(record->measurement.metric(objective.metric));
    for (const std::string& name : parameters)
      row.push_back(setting_cell(record->configuration, name));
    table.add_row(std::move(row));
  }
  return table;
}

ResultTable finalists_table(const Results& results, std::span<const Finalist> finalists) {
  const std::vector<std::string> parameters = varied_parameters(results);
  std::vector<Column> columns{
      {metric_heading(results.objectives.front().metric)}, {"low"}, {"high"}};
  for (const std::string& name : parameters) columns.push_back({name});
  ResultTable table(std::move(columns));
  for (const Finalist& finalist : finalists) {
    std::vector<Cell> row{finalist.estimate.median, finalist.estimate.low, finalist.estimate.high};
    for (const std::string& name : parameters)
      row.push_back(setting_cell(finalist.configuration, name));
    table.add_row(std::move(row));
  }
  return table;
}

ResultTable failures_table(const Results& results) {
  ResultTable table({{"failure"}, {"count"}, {"first message"}});
  for (const auto& [first, count] : count_failures(results)) {
    table.add_row(
        {status_name(first->measurement.status), count, gist(first->measurement.message)});
  }
  return table;
}

std::string metric_heading(const std::string& metric) {
  const std::string_view unit = metric_unit(metric);
  return unit.empty() ? metric : fmt::format("{} ({})", metric, unit);
}

}  // namespace tilewise::report
