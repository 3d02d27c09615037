#include "doe/observations.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "doe/bookkeeping.hpp"
#include "doe/results_folder.hpp"

namespace tilewise::doe {
namespace {

/// Gathers the runs that have every response, and answers for those that don't.
class Collector {
 public:
  Collector(const Study& study, std::string origin)
      : found_{.values = std::vector<std::vector<double>>(study.responses.size()),
               .origin = std::move(origin)} {}

  void add(Run run, const std::vector<std::optional<double>>& values) {
    found_.runs.push_back(std::move(run));
    for (std::size_t i = 0; i < values.size(); ++i) found_.values[i].push_back(*values[i]);
  }

  void add_missing(Run run, std::string why) {
    if (found_.missing.empty()) first_fault_ = std::move(why);
    found_.missing.push_back(std::move(run));
  }

  Observations finish(const Study& study, bool partial) && {
    mark_center_points(study, found_.runs);
    mark_center_points(study, found_.missing);
    if (found_.missing.empty()) return std::move(found_);
    if (found_.runs.empty()) reject("no run has a usable result: {}", first_fault_);
    constexpr std::size_t most_listed = 20;
    std::vector<std::string> numbers;
    for (const Run& run : found_.missing) {
      if (numbers.size() < most_listed) numbers.push_back(std::to_string(run.number));
    }
    const std::string what =
        fmt::format("results are missing for {} of {} runs ({}{}): {}", found_.missing.size(),
                    found_.missing.size() + found_.runs.size(), join(numbers, ", "),
                    found_.missing.size() > most_listed ? ", ..." : "", first_fault_);
    if (!partial) reject("{}. Finish them, or go on without them with --partial", what);
    warn("{}. They are left out", what);
    return std::move(found_);
  }

 private:
  Observations found_;
  std::string first_fault_;
};

std::size_t first_absent(const std::vector<std::optional<double>>& values) {
  return std::ranges::find(values, std::optional<double>()) - values.begin();
}

void collect_result(const Study& study, const ResultsFolder& folder, const Run& run, bool partial,
                    Collector& collector) {
  const std::string file = folder.result_file(run.number).string();
  if (!folder.has_result(run.number)) {
    const bool begun = std::filesystem::exists(file);
    return collector.add_missing(run, begun ? file + " is unfinished" : "there is no " + file);
  }
  std::vector<std::optional<double>> values;
  try {
    values = folder.read_result(run.number);
  } catch (const InputError& damage) {
    if (!partial)
      reject("{}. Remove the file to run it again, or leave it out with --partial", damage.what());
    return collector.add_missing(run, damage.what());
  }
  const std::size_t absent = first_absent(values);
  if (absent == values.size()) return collector.add(run, values);
  const std::string& name = study.responses[absent].name;
  const JsonDocument document(file);
  std::vector<std::string> keys;
  for (const auto& member : document.root().members()) keys.push_back(member.first);
  collector.add_missing(
      run, std::ranges::count(keys, name) > 0
               ? fmt::format("{}: '{}' is null, NaN or infinite", file, name)
               : fmt::format("{} has no '{}', only {:.200}", file, name, join(keys, ", ")));
}

Observations from_folder(const Study& study, const ResultSource& source) {
  const ResultsFolder folder =
      ResultsFolder(study, source.directory.value_or(study.results_directory)).with_results();
  const std::string path = folder.path().string();
  if (folder.last_result() == 0) {
    reject(
        "there are no results in {}; make them with 'tilewise doe run', or name them with "
        "--results-dir or --data",
        path);
  }
  const std::optional<SavedOrder> saved = folder.read_order();
  const Design design = saved ? saved->design : folder.order_from_seed(source.seed);
  if (saved && source.seed && source.seed != design.seed) {
    reject("--seed is {}, but {} says that the runs were made with {}; drop --seed", *source.seed,
           saved->file.string(), order_origin(design));
  }
  if (saved && !saved->same_fixed_factors) {
    warn("the results in {} were made with other fixed factors than {} has now", path,
         study.file.string());
  }
  if (folder.last_result() > std::ssize(design.runs)) {
    warn("{} is past the design's {} runs, and is left out",
         folder.result_file(folder.last_result()).string(), design.runs.size());
  }
  Collector collector(
      study, fmt::format("{}, in {}", path,
                         saved ? "the saved run order" : "the order of " + order_origin(design)));
  for (const Run& run : design.runs) collect_result(study, folder, run, source.partial, collector);
  return std::move(collector).finish(study, source.partial);
}

double read_setting(const Factor& factor, const Table& table, std::size_t row, std::size_t column) {
  if (factor.continuous()) return table.real(row, column);
  std::optional<double> setting = factor.parse(table.text(row, column));
  if (!setting && table.is_number(row, column)) {
    setting = factor.parse(fmt::format("{}", table.real(row, column)));
  }
  if (!setting)
    table.expected(row, column, fmt::format("one of {:.200}", join(factor.levels, ", ")));
  return *setting;
}

/// A table may hold any runs, but one that strays from the study is more often a slip.
void warn_of_surprises(const Study& study, const Table& table, const Observations& found) {
  double combinations = 1;
  for (std::size_t i = 0; i < study.factors.size(); ++i) {
    const Factor& factor = study.factors[i];
    combinations *= static_cast<double>(factor.levels.size());
    const auto outside = std::ranges::find_if(
        found.runs, [&, low = factor.low(), high = factor.high()](const Run& run) {
          return run.settings[i] < low || run.settings[i] > high;
        });
    if (outside == found.runs.end()) continue;
    warn("{}: run {} sets {} to {}, outside its range of {} to {}", table.origin(), outside->number,
         factor.name, outside->settings[i], factor.low(), factor.high());
  }
  if (study.design.operation != Operation::full_factorial || !found.missing.empty() ||
      combinations > run_limit)
    return;
  Study once = study;
  once.design = {};
  std::set<Settings> absent;
  for (Run& run : make_design(once, std::nullopt).runs) absent.insert(std::move(run.settings));
  for (const Run& run : found.runs) absent.erase(run.settings);
  if (absent.empty()) return;
  warn("{} is missing {} of the full factorial's runs, such as {}", table.origin(), absent.size(),
       study.text(*absent.begin()));
}

Observations from_table(const Study& study, const Table& table, bool partial) {
  Collector collector(study, table.origin());
  for (std::size_t row = 0; auto& [run, has_number, values] : rows_of_sheet(study, table)) {
    if (const std::size_t absent = first_absent(values); absent < values.size()) {
      const std::size_t column = table.column(study.responses[absent].name);
      collector.add_missing(std::move(run), table.place(row, column) + " is empty or NaN");
    } else {
      collector.add(std::move(run), values);
    }
    ++row;
  }
  Observations found = std::move(collector).finish(study, partial);
  warn_of_surprises(study, table, found);
  return found;
}

std::vector<std::string> sheet_names(const Study& study) {
  std::vector<std::string> names = transformed(study.factors, &Factor::name);
  for (const Response& response : study.responses) names.push_back(response.name);
  return names;
}

}  // namespace

Table read_sheet(const Study& study, const std::filesystem::path& file) {
  return Table::read(file, sheet_names(study));
}

std::vector<SheetRow> rows_of_sheet(const Study& study, const Table& table) {
  if (table.rows() == 0) reject("{} has a header but no runs", table.origin());
  std::vector<std::size_t> columns;
  for (const std::string& name : sheet_names(study)) columns.push_back(table.column(name));
  const Bookkeeping bookkeeping = find_bookkeeping(table, columns, true);
  const std::optional<std::size_t> numbers = bookkeeping.run;
  GroupNumbers blocks(table, bookkeeping.block);
  GroupNumbers whole_plots(table, bookkeeping.whole_plot);

  std::vector<SheetRow> rows(table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    auto& [run, has_number, values] = rows[row];
    const auto given = numbers ? to_integer(table.text(row, *numbers)) : std::nullopt;
    has_number = given && *given > 0 && *given <= INT32_MAX;
    run.number = static_cast<int>(has_number ? *given : row + 1);
    run.block = blocks.number(row).value_or(1);
    run.whole_plot = whole_plots.number(row, run.block).value_or(0);
    run.settings.reserve(study.factors.size());
    for (const Factor& factor : study.factors) {
      run.settings.push_back(read_setting(factor, table, row, columns[run.settings.size()]));
    }
    for (const std::size_t column : std::span(columns).subspan(study.factors.size())) {
      values.push_back(table.is_missing(row, column) ? std::nullopt
                                                     : std::optional(table.real(row, column)));
    }
  }
  return rows;
}

Observations load_observations(const Study& study, const ResultSource& source) {
  if (source.table) return from_table(study, *source.table, source.partial);
  if (!source.data) return from_folder(study, source);
  if (source.directory) reject("--data and --results-dir both name the results; give one of them");
  return from_table(study, read_sheet(study, *source.data), source.partial);
}

std::string bookkeeping_column(const Study& study, std::string name) {
  const auto is_named = [&](const auto& other) { return lower(other.name) == name; };
  while (std::ranges::any_of(study.factors, is_named) ||
         std::ranges::any_of(study.responses, is_named)) {
    name.insert(0, "doe_");
  }
  return name;
}

}  // namespace tilewise::doe
