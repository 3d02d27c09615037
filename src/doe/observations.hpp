#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "doe/design.hpp"
#include "doe/study.hpp"

namespace tilewise {
class Table;
}

namespace tilewise::doe {

/// Where a study's results are, as the command line says it.
struct ResultSource {
  /// `--data`: a table of factors and responses, instead of result files.
  std::optional<std::string> data;
  /// `--results-dir`: instead of the study's own.
  std::optional<std::string> directory;
  /// `--seed`: what shuffled the runs, for results that have no saved order.
  std::optional<std::int64_t> seed;
  /// `--partial`: leave out runs that lack a result, instead of refusing.
  bool partial = false;
  /// In place of `data`, one that is in memory.
  std::shared_ptr<const Table> table;
};

/// Runs paired with what they gave.
struct Observations {
  std::vector<Run> runs;
  /// `values[r][i]` is the study's response r in `runs[i]`. Every value is finite.
  std::vector<std::vector<double>> values;
  /// The runs that `partial` left out.
  std::vector<Run> missing;
  /// Where the pairing came from, such as "results, in the saved run order".
  std::string origin;
};

/// Pairs the results with their runs: by the table's own columns, the saved run order, or the seed.
/// It never guesses. Reads only `study.responses`, so narrow them to analyse fewer. Throws
/// InputError for results that are absent, incomplete, not numbers or of another study.
Observations load_observations(const Study& study, const ResultSource& source);

/// A row of a table that has a column for each of a study's factors and responses.
struct SheetRow {
  /// Numbered by its position, unless it `has_number`.
  Run run;
  bool has_number = false;
  std::vector<std::optional<double>> values;
};

/// These throw InputError for a missing column, an unknown level or a value that is no number.
Table read_sheet(const Study& study, const std::filesystem::path& file);
std::vector<SheetRow> rows_of_sheet(const Study& study, const Table& table);

/// What a table of runs calls its column "run", "block", "whole_plot" or "center": that, or with
/// "doe_" before it if the study uses the name itself.
std::string bookkeeping_column(const Study& study, std::string name);

}  // namespace tilewise::doe
