#pragma once

#include <span>
#include <string>

#include "doe/analysis/optimum.hpp"
#include "report/table.hpp"

namespace tilewise::report {

using Analyses = std::span<const analysis::Analysis>;

/// Programs get a `response` column, stable keys and every digit. People get one response at a
/// time, under headings.
enum class Reader : std::uint8_t { person, program };

/// A table whose rows each belong to a response.
class ResponseTable {
 public:
  ResponseTable(Reader reader, std::vector<Column> columns)
      : reader_(reader), table_(with_first(std::move(columns), Column{"response"})) {}

  void add(const std::string& response, std::vector<Cell> cells) {
    table_.add_row(with_first(std::move(cells), Cell(response)));
  }
  ResultTable take() { return std::move(table_); }

 private:
  template <typename Item>
  std::vector<Item> with_first(std::vector<Item> items, Item first) const {
    if (reader_ == Reader::program) items.insert(items.begin(), std::move(first));
    return items;
  }

  Reader reader_;
  ResultTable table_;
};

/// For programs: response, term, effect, std_error, p_value, pct_ss.
ResultTable effects_table(Analyses analyses, Reader reader);
ResultTable anova_table(Analyses analyses, Reader reader);
ResultTable levels_table(Analyses analyses, Reader reader);
ResultTable equation_table(Analyses analyses, Reader reader);
/// R² and its kin.
ResultTable goodness_table(Analyses analyses, Reader reader);
/// The runs that would let the terms that were left out be estimated.
ResultTable further_runs_table(Analyses analyses, Reader reader);

ResultTable factors_table(const analysis::Dataset& data);
ResultTable runs_table(const analysis::Dataset& data, std::size_t most);

/// The best runs, for people.
ResultTable best_runs_table(const analysis::Optimum& optimum);
/// Each response at the candidate: its interval, its desirability and what it gives up.
ResultTable candidate_table(const analysis::Optimum& optimum, const analysis::Candidate& candidate);
/// For programs: a row for each response of each candidate.
ResultTable optima_table(std::span<const analysis::Optimum> optima);

/// For a terminal: a table under its title, or nothing if it has no rows.
std::string titled(std::string_view title, const ResultTable& table);
std::string sentence_lines(const std::vector<std::string>& sentences, std::string_view prefix = "");

/// One whose name is taken gets a prefix.
void add_factor_columns(std::vector<Column>& columns, const doe::Study& study);
void add_setting_cells(std::vector<Cell>& cells, const doe::Study& study,
                       const doe::Settings& settings);

/// People need two digits of a p-value.
Cell p_cell(double p, Reader reader);
/// Empty for NaN.
Cell figure_cell(double value);
/// A number where the factor has numbers.
Cell level_cell(const doe::Factor& factor, double setting);
/// A setting for people, who don't want every digit of an optimum.
std::string setting_text(const doe::Factor& factor, double setting);
/// "block=128, precision=fp32", without the settings that are unknown.
std::string run_text(const doe::Study& study, const doe::Settings& settings);
/// "gflops (GFLOPS)".
std::string with_unit(const std::string& name, const std::string& unit);
/// The same for what a model fits, which has no unit once it is transformed.
std::string fitted_label(const analysis::Analysis& analysis);

}  // namespace tilewise::report
