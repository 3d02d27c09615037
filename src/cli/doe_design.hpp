#pragma once

#include <optional>
#include <string>

#include "cli/command.hpp"
#include "cli/doe_overwrite.hpp"
#include "doe/results_folder.hpp"

namespace tilewise::cli {

/// The options that `doe info`, `doe generate` and `doe run` share.
struct DesignArguments {
  std::string config;
  std::optional<std::int64_t> seed;
  std::optional<std::string> results_directory;
  std::optional<std::string> csv;

  void declare(Command& command);
  doe::Study read_study() const;
  /// What --csv would write. Throws InputError if its file has something that would be lost.
  std::string checked_csv(const doe::Study& study, const doe::Design& design,
                          bool with_results) const;
  /// Writes the runs, and any results so far, if --csv asks for them.
  void write_csv(const doe::Study& study, const doe::Design& design, bool with_results) const;
};

/// What `doe run` would run, for the commands that only show or prepare it.
struct Prospect {
  doe::Design design;
  /// Whether the results folder has results of this design.
  bool under_way = false;
  /// Why the results that are there stand in the way, if they do.
  std::optional<std::string> obstacle;
};
Prospect prospect_of(const doe::Study& study, std::optional<std::int64_t> seed);

}  // namespace tilewise::cli
