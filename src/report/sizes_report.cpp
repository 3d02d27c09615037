#include "report/sizes_report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "report/result_tables.hpp"
#include "report/search_report.hpp"
#include "store/encoding.hpp"

namespace tilewise::report {
namespace {

using Names = std::vector<std::string>;

constexpr int sizes_json_version = 1;

/// The sizes come first, and then our own columns, which no user's name may take.
std::vector<Column> columns_of(const Names& sizes, const std::vector<Column>& own,
                               const Names& parameters) {
  const auto column = [&](const std::string& name, const char* prefix) {
    return Column{std::ranges::count(own, name, &Column::key) > 0 ? prefix + name : name};
  };
  std::vector<Column> columns;
  for (const std::string& name : sizes) columns.push_back(column(name, "size."));
  columns.insert(columns.end(), own.begin(), own.end());
  for (const std::string& name : parameters) columns.push_back(column(name, "parameter."));
  return columns;
}

void add_settings(std::vector<Cell>& row, const Variables& values, const Names& names) {
  for (const std::string& name : names) row.push_back(setting_cell(values, name));
}

std::size_t evaluations_in(const SizesOutcome& outcome) {
  std::size_t count = 0;
  for (const SizeOutcome& size : outcome.sizes) count += size.search.results.records.size();
  return count;
}

}  // namespace

ResultTable sizes_table(const SizesOutcome& outcome, const Names& names) {
  const Results& first = outcome.sizes.front().search.results;
  const bool has_gain = std::ranges::any_of(
      outcome.sizes, [](const SizeOutcome& size) { return size.search.gain().has_value(); });
  std::vector<Column> own{{"runs"}, {metric_heading(first.objectives.front().metric)}};
  if (outcome.most_configurations) own.push_back({"of best", 3});
  if (has_gain) own.push_back({"gain", 2});
  ResultTable table(columns_of(names, own, first.parameters));
  for (const SizeOutcome& size : outcome.sizes) {
    std::vector<Cell> row;
    add_settings(row, size.size, names);
    row.emplace_back(size.search.results.records.size());
    row.push_back(size.choice ? Cell(size.choice->estimate.median) : Cell());
    if (outcome.most_configurations) row.emplace_back(size.share_of_best());
    const std::optional<double> gain = size.search.gain();
    if (has_gain) row.push_back(gain ? Cell(*gain * size.share_of_best().value_or(1)) : Cell());
    add_settings(row, size.choice ? size.choice->configuration : Variables(), first.parameters);
    table.add_row(std::move(row));
  }
  return table;
}

std::string loss_text(const SizesOutcome& outcome) {
  if (!outcome.most_configurations) return {};
  std::set<std::string> kept;
  const SizeOutcome* worst = nullptr;
  double total = 0;
  double count = 0;
  for (const SizeOutcome& size : outcome.sizes) {
    if (size.choice) kept.insert(configuration_text(size.choice->configuration));
    if (!size.share_of_best()) continue;
    total += *size.share_of_best();
    ++count;
    if (worst == nullptr || size.share_of_best() < worst->share_of_best()) worst = &size;
  }
  if (worst == nullptr) return {};
  const std::string keeping =
      fmt::format("Keeping {} configuration{}", kept.size(), kept.size() == 1 ? "" : "s");
  if (worst->share_of_best() == 1.0) return keeping + " loses nothing.";
  return fmt::format("{} loses {:.1f}% on average, and {:.1f}% at worst, at {}.", keeping,
                     100 * (1 - (total / count)), 100 * (1 - *worst->share_of_best()),
                     settings_text(worst->size));
}

std::string sizes_summary(const SizesOutcome& outcome, const Names& names) {
  Results all = outcome.sizes.front().search.results;
  std::size_t resumed = 0;
  all.records.clear();
  for (const SizeOutcome& size : outcome.sizes) {
    std::ranges::copy(size.search.results.records, std::back_inserter(all.records));
    resumed += size.search.resumed;
  }
  std::string text = fmt::format("{}{}{}\n{} configurations{} over {} sizes in {:.1f} s; {}.\n",
                                 all.experiment.kernel, all.experiment.device.empty() ? "" : " on ",
                                 all.experiment.device, all.records.size(),
                                 resumed > 0 ? fmt::format(" ({} from the store)", resumed) : "",
                                 outcome.sizes.size(), outcome.seconds, stop_text(outcome.stop));
  if (const ResultTable failures = failures_table(all); !failures.rows().empty()) {
    text += '\n' + failures.render(Format::table);
  }
  text += '\n' + sizes_table(outcome, names).render(Format::table);
  if (const std::string loss = loss_text(outcome); !loss.empty()) text += '\n' + loss + '\n';
  return text;
}

std::string sizes_json(const SizesOutcome& outcome, const Names& names) {
  const auto size_json = [&](const SizeOutcome& size) {
    const std::optional<double> share = size.share_of_best();
    return json_object(
        {{"size", encode_variables(size.size, names)},
         {"choice", size.choice ? finalist_json(*size.choice, size.search.results) : "null"},
         {"share_of_best", share ? encode_value(*share) : "null"},
         {"search", search_json(size.search)}});
  };
  return json_object({{"version", std::to_string(sizes_json_version)},
                      {"evaluations", std::to_string(evaluations_in(outcome))},
                      {"seconds", fmt::format("{:.3f}", outcome.seconds)},
                      {"sizes", encode_each("[]", outcome.sizes, size_json)}},
                     "  ") +
         '\n';
}

std::string sizes_page(const SizesOutcome& outcome, const Names& names) {
  const Experiment& experiment = outcome.sizes.front().search.results.experiment;
  Page page("Tuning report", experiment.kernel, experiment.device);
  page.add_stat("Sizes", std::to_string(outcome.sizes.size()));
  page.add_stat("Evaluations", std::to_string(evaluations_in(outcome)), stop_text(outcome.stop));
  page.add_card("Each size's configuration", loss_text(outcome),
                html_table(sizes_table(outcome, names)));
  for (const SizeOutcome& size : outcome.sizes) {
    page.add_section(settings_text(size.size, names));
    add_search(page, size.search);
  }
  return page.render();
}

ResultTable check_results_table(const TableCheck& check, const DispatchTable& table) {
  ResultTable results(columns_of(
      table.sizes,
      {{"then", {}, "then: " + metric_heading(check.metric)}, {"now"}, {"status"}, {"why"}},
      table.parameters));
  for (const EntryCheck& entry : check.entries) {
    std::vector<Cell> row;
    add_settings(row, entry.size, table.sizes);
    row.insert(row.end(),
               {entry.then, entry.now, entry.fault.empty() ? "ok" : "stale", entry.fault});
    add_settings(row, entry.configuration, table.parameters);
    results.add_row(std::move(row));
  }
  return results;
}

ResultTable builds_table(std::span<const BuiltConfiguration> builds, const Names& names,
                         const Names& parameters) {
  Names resources;
  if (std::ranges::any_of(builds, [](const auto& built) { return !built.resources.empty(); })) {
    resources = {registers_metric, shared_bytes_metric, spill_bytes_metric, occupancy_metric};
  }
  std::vector<Column> own{{"status"}};
  for (const std::string& name : resources) own.push_back({name, 0});
  own.push_back({"message"});
  std::vector<Column> columns = columns_of(names, own, parameters);
  // The message is long, so it goes last.
  const auto message = columns.end() - std::ssize(parameters) - 1;
  std::rotate(message, message + 1, columns.end());
  ResultTable table(std::move(columns));
  for (const BuiltConfiguration& built : builds) {
    std::vector<Cell> row;
    add_settings(row, built.size, names);
    row.emplace_back(status_name(built.status));
    const Measurement figures{.metrics = built.resources};
    for (const std::string& name : resources) row.emplace_back(figures.metric(name));
    add_settings(row, built.configuration, parameters);
    row.emplace_back(gist(built.message));
    table.add_row(std::move(row));
  }
  return table;
}

}  // namespace tilewise::report
