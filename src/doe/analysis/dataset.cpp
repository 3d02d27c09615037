#include "doe/analysis/dataset.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "doe/analysis/columns.hpp"
#include "doe/bookkeeping.hpp"
#include "store/metric_names.hpp"
#include "store/read_results.hpp"

namespace tilewise::analysis {
namespace {

using doe::Factor;
using Names = std::vector<std::string>;

constexpr const char* adaptive_warning =
    "A search chose these runs by their results, so the p-values and intervals don't hold. Read "
    "the effects as a description of the runs that were tried.";

/// Whether it has the columns that `tune` and `export` write.
bool is_search_export(const Table& table) {
  return table.find("status") && table.find("timestamp") && table.find("kernel");
}

void add_response(Dataset& data, const Objective& objective) {
  using enum doe::Response::Goal;
  data.study.responses.push_back(
      {.name = objective.metric, .goal = objective.maximize ? maximize : minimize});
  if (objective.lacks_direction) data.undirected.insert(objective.metric);
}

/// By its name alone.
Objective objective_named(const std::string& name) {
  const std::optional<bool> maximize = higher_is_better(name);
  return {.metric = name, .maximize = maximize.value_or(false), .lacks_direction = !maximize};
}

/// Reads the rows and columns of a table that the choice leaves.
class TableReader {
 public:
  TableReader(const Table& table, const ColumnChoice& choice) : table_(table), choice_(choice) {
    data_.source = is_search_export(table) ? Dataset::Source::search : Dataset::Source::table;
    data_.origin = table.origin();
    data_.study.name = std::filesystem::path(table.origin()).filename();
    if (choice.responses.empty()) {
      reject("{}: say which column to explain, with --response NAME; the columns are {}",
             table.origin(), join(table.names(), ", "));
    }
    for (const std::string& name : choice.responses) responses_.push_back(table.column(name));
  }

  Dataset read() {
    choose_factors();
    choose_rows();
    for (const std::size_t column : responses_) {
      add_response(data_, objective_named(table_.names()[column]));
      data_.values.push_back(numbers_of(column));
    }
    add_factors();
    if (!ignored_.empty()) {
      note("not taken as factors: {}; --factor NAME chooses them yourself", join(ignored_, ", "));
    }
    if (std::ranges::any_of(data_.runs, [](const doe::Run& run) { return run.block > 1; })) {
      note("{} is taken as the experiment's blocks; --factor NAME makes a column a factor",
           in_quotes(table_.names()[*bookkeeping_.block]));
    }
    if (data_.source == Dataset::Source::search) data_.warnings.emplace_back(adaptive_warning);
    settle_shape(data_);
    return std::move(data_);
  }

 private:
  bool is_response(std::size_t column) const { return std::ranges::count(responses_, column) > 0; }

  void choose_factors() {
    for (const std::string& name : choice_.factors) {
      const std::size_t column = table_.column(name);
      if (is_response(column)) reject("{} cannot be both a response and a factor", in_quotes(name));
      if (std::ranges::count(factors_, column) == 0) factors_.push_back(column);
    }
    std::vector<std::size_t> spoken_for = factors_;
    spoken_for.insert(spoken_for.end(), responses_.begin(), responses_.end());
    if (data_.source == Dataset::Source::table) {
      bookkeeping_ = doe::find_bookkeeping(table_, spoken_for, false);
    } else {
      for (const char* name : {"run", "status", "timestamp"}) {
        if (const auto column = table_.find(name)) bookkeeping_.all.push_back(*column);
      }
    }
    if (!factors_.empty()) return;
    for (std::size_t column = 0; column < table_.names().size(); ++column) {
      if (is_response(column) || column == bookkeeping_.block || column == bookkeeping_.whole_plot)
        continue;
      if (std::ranges::count(bookkeeping_.all, column) == 0 && !is_empty(column)) {
        factors_.push_back(column);
      } else if (data_.source == Dataset::Source::table) {
        ignored_.push_back(in_quotes(table_.names()[column]));
      }
    }
    // An export's metrics follow its parameters.
    if (data_.source == Dataset::Source::search) {
      const std::size_t first_metric =
          std::min(std::ranges::min(responses_), table_.find(time_metric).value_or(SIZE_MAX));
      std::erase_if(factors_, [&](std::size_t column) { return column >= first_metric; });
    }
  }

  bool is_empty(std::size_t column) const {
    for (std::size_t row = 0; row < table_.rows(); ++row) {
      if (!table_.text(row, column).empty()) return false;
    }
    return true;
  }

  void choose_rows() {
    const std::optional<std::size_t> status =
        data_.source == Dataset::Source::search ? table_.find("status") : std::nullopt;
    const std::optional<std::size_t> inclusion = table_.find("Incl/Excl");  // MODDE's
    doe::GroupNumbers blocks(table_, bookkeeping_.block);
    doe::GroupNumbers whole_plots(table_, bookkeeping_.whole_plot);
    for (std::size_t row = 0; row < table_.rows(); ++row) {
      if ((status && table_.text(row, *status) != "ok") ||
          (inclusion && lower(table_.text(row, *inclusion)) == "excl") || !is_complete(row)) {
        continue;
      }
      rows_.push_back(row);
      const auto number =
          bookkeeping_.run ? to_integer(table_.text(row, *bookkeeping_.run)) : std::nullopt;
      const int block = blocks.number(row).value_or(1);
      data_.runs.push_back({.number = static_cast<int>(number.value_or(row + 1)),
                            .block = block,
                            .whole_plot = whole_plots.number(row, block).value_or(0)});
      data_.runs.back().settings.reserve(factors_.size());
    }
    if (rows_.empty()) reject("{}: no row has a result", table_.origin());
    if (rows_.size() < table_.rows()) {
      data_.warnings.push_back(
          fmt::format("{} of {} rows failed, are excluded or lack a value, and are left out.",
                      table_.rows() - rows_.size(), table_.rows()));
    }
  }

  bool is_complete(std::size_t row) const {
    for (const auto* columns : {&responses_, &factors_}) {
      for (const std::size_t column : *columns) {
        if (!table_.is_missing(row, column)) continue;
        if (choice_.partial) return false;
        reject("{}: expected a value, got {}; fill it in, or leave such rows out with --partial",
               table_.place(row, column), in_quotes(table_.text(row, column)));
      }
    }
    return true;
  }

  std::vector<double> numbers_of(std::size_t column) const {
    return transformed(rows_, [&](std::size_t row) { return table_.real(row, column); });
  }

  void add_factors() {
    std::vector<FactorColumn> columns;
    for (const std::size_t column : factors_) {
      std::optional<FactorColumn> read = read_factor(column);
      if (!read) continue;
      if (read->factor.levels.size() < 2) {
        add_factor(data_, std::move(*read));
      } else {
        columns.push_back(std::move(*read));
        check_factor_count(data_, columns.size());
      }
    }
    if (data_.source == Dataset::Source::table) {
      if (choice_.factors.empty())
        std::ranges::move(remove_impostors(columns), std::back_inserter(data_.warnings));
      if (is_blend(columns)) data_.study.design.operation = doe::Operation::mixture_simplex_lattice;
    }
    for (FactorColumn& column : columns) add_factor(data_, std::move(column));
  }

  std::optional<FactorColumn> read_factor(std::size_t column) {
    const std::string& name = table_.names()[column];
    const auto is_word = [&](std::size_t row) { return !table_.is_number(row, column); };
    const auto words = static_cast<std::size_t>(std::ranges::count_if(rows_, is_word));
    if (words == 0) return numeric_column(name, numbers_of(column));
    const auto cells =
        transformed(rows_, [&](std::size_t row) { return table_.text(row, column); });
    FactorColumn read = text_column(name, cells);
    if (auto numbers = spelt_numbers(read); numbers && words * 2 > rows_.size()) return numbers;
    // A level such as "auto" recurs. A word that stands alone among numbers is a slip.
    for (const std::size_t row : rows_) {
      if (words * 4 > rows_.size() || words > 64 || data_.source != Dataset::Source::table) break;
      if (is_word(row) && std::ranges::count(cells, table_.text(row, column)) == 1)
        table_.expected(row, column, "a number, as in the rest of the column");
    }
    if (choice_.factors.empty() && read.factor.levels.size() == rows_.size()) {
      ignored_.push_back(in_quotes(name));
      return std::nullopt;
    }
    check_spellings(read.factor, column);
    if (data_.source == Dataset::Source::table) warn_of_strays(read, column);
    return read;
  }

  void warn_of_strays(const FactorColumn& read, std::size_t column) {
    if (rows_.size() < 3 * read.factor.levels.size()) return;
    std::map<double, std::vector<std::size_t>> rows;
    for (std::size_t i = 0; i < rows_.size(); ++i) rows[read.settings[i]].push_back(rows_[i]);
    const auto stray =
        std::ranges::find(rows, 1, [](const auto& level) { return level.second.size(); });
    if (stray == rows.end()) return;
    const std::size_t row = stray->second.front();
    data_.warnings.push_back(
        fmt::format("{}: {} occurs only here, and is taken as a level of its own. Is it misspelt?",
                    table_.place(row, column), in_quotes(table_.text(row, column))));
  }

  void check_spellings(const Factor& factor, std::size_t column) const {
    std::map<std::string, std::string_view> spellings;
    for (const std::string& level : factor.levels) {
      const auto [other, is_new] = spellings.emplace(lower(level), level);
      if (is_new || level.size() <= 3) continue;  // "-Os" and "-OS", "mB" and "MB" may differ
      reject("{}, column {}: {} and {} differ only in case; spell each level one way",
             table_.origin(), in_quotes(table_.names()[column]), in_quotes(other->second),
             in_quotes(level));
    }
  }

  const Table& table_;
  const ColumnChoice& choice_;
  std::vector<std::size_t> responses_;
  std::vector<std::size_t> factors_;
  std::vector<std::size_t> rows_;
  doe::Bookkeeping bookkeeping_;
  Names ignored_;
  Dataset data_;
};

void require_among(const std::string& name, const Names& known, std::string_view what) {
  if (std::ranges::count(known, name) > 0) return;
  reject("the results have no {} {}, only {}{}", what, in_quotes(name), join(known, ", "),
         did_you_mean(name, known));
}

FactorColumn parameter_column(const std::string& name, const std::vector<const Record*>& records) {
  Names texts;
  std::vector<double> numbers;
  for (const Record* record : records) {
    const auto found = record->configuration.find(name);
    const Value value = found == record->configuration.end() ? Value() : found->second;
    texts.push_back(value.text());
    if (value.is_number()) numbers.push_back(value.as_real());
  }
  return numbers.size() == records.size() ? numeric_column(name, std::move(numbers))
                                          : text_column(name, {texts.begin(), texts.end()});
}

/// Keeps the failures whose settings the factors can spell, so that none is ever recommended.
void add_failures(Dataset& data, const Results& results) {
  for (const Record& record : results.records) {
    if (record.measurement.ok()) continue;
    doe::Run run;
    for (const Factor& factor : data.study.factors) {
      const auto found = record.configuration.find(factor.name);
      if (found == record.configuration.end()) break;
      if (const auto setting = factor.parse(found->second.text())) run.settings.push_back(*setting);
    }
    if (run.settings.size() == data.study.factors.size()) data.missing.push_back(std::move(run));
  }
}

}  // namespace

Dataset dataset_of(doe::Study study, doe::Observations observations) {
  Dataset data{Dataset::Source::design,         std::move(study),
               std::move(observations.runs),    std::move(observations.values),
               std::move(observations.missing), std::move(observations.origin)};
  if (!data.missing.empty()) {
    data.warnings.push_back(
        fmt::format("{} of {} runs have no result. The rest are unbalanced, so the sums of squares "
                    "are of type II.",
                    data.missing.size(), data.missing.size() + data.runs.size()));
  }
  // A study maximises by default, which is seldom meant for a time or a cost. One that is
  // in no file has no such default.
  for (const doe::Response& response : data.study.responses) {
    if (response.lacks_goal &&
        (data.study.file.empty() || higher_is_better(response.name) == false))
      data.undirected.insert(response.name);
  }
  mark_added_centres(data);
  return data;
}

Dataset dataset_of(const Table& table, const ColumnChoice& choice) {
  return TableReader(table, choice).read();
}

Dataset dataset_of(const Results& results, const ColumnChoice& choice) {
  Dataset data{.source = Dataset::Source::search, .warnings = {adaptive_warning}};
  const std::string& kernel = results.experiment.kernel;
  data.study.name = kernel.empty() ? "a search" : kernel;
  data.origin = kernel.empty() ? "a search" : "the search of " + in_quotes(kernel);
  data.study.description = results.experiment.device;
  std::vector<const Record*> records;
  for (const Record& record : results.records) {
    if (!record.measurement.ok()) continue;
    records.push_back(&record);
    data.runs.push_back({.number = static_cast<int>(&record - results.records.data() + 1)});
  }
  if (records.empty()) reject("{}: no run succeeded, so there is nothing to analyse", data.origin);
  if (records.size() < results.records.size()) {
    data.warnings.push_back(fmt::format("{} of {} runs failed, and are left out.",
                                        results.records.size() - records.size(),
                                        results.records.size()));
  }

  Names metrics = choice.responses;
  if (metrics.empty()) metrics = transformed(results.objectives, &Objective::metric);
  for (const std::string& metric : metrics) {
    require_among(metric, results.metric_names(), "metric");
    const auto stated = std::ranges::find(results.objectives, metric, &Objective::metric);
    add_response(data, stated == results.objectives.end() ? objective_named(metric) : *stated);
    data.study.responses.back().unit = metric_unit(metric);
    std::vector<double>& values = data.values.emplace_back();
    for (const Record* record : records)
      values.push_back(record->measurement.metric(metric).value_or(unknown));
  }
  for (const std::string& name : choice.factors.empty() ? results.parameters : choice.factors) {
    require_among(name, results.parameters, "parameter");
    add_factor(data, parameter_column(name, records));
  }
  settle_shape(data);
  if (choice.factors.empty()) add_failures(data, results);
  return data;
}

Dataset read_dataset(const std::filesystem::path& path, const ColumnChoice& choice) {
  Dataset data;
  if (Store::is_store(path)) {
    data = dataset_of(read_results(path), choice);
  } else if (std::string text =
                 read_text(path, {.limit = 1024 * mebibyte, .allow_cut_short = false});
             trim(text).starts_with('{')) {
    const std::vector<Results> all = parse_results(text, path.string());
    if (all.size() != 1) {
      reject(
          "{} holds {} experiments, and one is needed; import it, then take one out with "
          "'tilewise export --experiment N'",
          path.string(), all.size());
    }
    data = dataset_of(all.front(), choice);
  } else {
    const Table table = Table::parse(text, path.string(), choice.responses);
    std::string().swap(text);
    data = dataset_of(table, choice);
  }
  data.origin = path.string();
  return data;
}

}  // namespace tilewise::analysis
