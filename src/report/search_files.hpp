#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/table/building.hpp"

namespace tilewise::report {

/// The files that a search writes when it ends. Each one's extension says in what form.
struct SearchFiles {
  std::optional<std::string> output;
  std::optional<std::string> report;
  std::optional<std::string> winner;
  std::vector<std::string> tables;
  /// Its `specification` is a path from the working directory.
  TableFacts facts;

  /// Throws InputError for what could not be written, before any time is spent.
  void check(std::span<const Subject> subjects) const;
  /// An interrupted search leaves the tables alone.
  void write(std::span<const Subject> subjects, const SizesOutcome& outcome,
             const SearchOptions& options) const;
};

/// Every size's evaluations.
std::string evaluations_csv(const SizesOutcome& outcome);

}  // namespace tilewise::report
