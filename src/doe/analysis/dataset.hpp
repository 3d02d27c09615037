#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "doe/observations.hpp"

namespace tilewise {
class Table;
struct Results;
}  // namespace tilewise

namespace tilewise::analysis {

/// Stands for every figure that the data cannot give.
inline constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

/// Runs and their responses, from wherever they came.
struct Dataset {
  enum class Source : std::uint8_t { design, table, search };

  Source source = Source::design;
  /// For a table or a search, what its columns imply.
  doe::Study study;
  /// `center` is set only on centre points added to a two-level design.
  std::vector<doe::Run> runs;
  /// `values[r][i]` is response r in `runs[i]`, or `unknown`.
  std::vector<std::vector<double>> values;
  /// Runs that were planned or tried, and gave nothing.
  std::vector<doe::Run> missing;
  std::string origin;
  /// What a reader must know before trusting any figure.
  std::vector<std::string> warnings;
  /// The responses of which neither the data nor the user has said which way is better.
  std::set<std::string> undirected;
};

/// Which of a table's columns, or a search's parameters and metrics, to analyse.
struct ColumnChoice {
  /// By default, a search's objectives.
  std::vector<std::string> responses;
  /// By default, all that vary and are not bookkeeping.
  std::vector<std::string> factors;
  /// Whether to leave out a table's rows that lack a value, instead of refusing.
  bool partial = false;
};

Dataset dataset_of(doe::Study study, doe::Observations observations);
Dataset dataset_of(const Table& table, const ColumnChoice& choice);
Dataset dataset_of(const Results& results, const ColumnChoice& choice);

/// A table, or any file of tuning results.
Dataset read_dataset(const std::filesystem::path& path, const ColumnChoice& choice);

}  // namespace tilewise::analysis
