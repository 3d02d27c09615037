#pragma once

#include <optional>
#include <string>

#include "cli/command.hpp"
#include "cli/doe_overwrite.hpp"
#include "doe/results_folder.hpp"

namespace tilewise::cli {

/// The options that name a study and the order of its runs.
struct StudyArguments {
  std::string config;
  std::optional<std::int64_t> seed;
  std::optional<std::string> results_directory;

  void declare_study(Command& command);
  doe::Study named_study() const;
  /// The same, with the folder of its latest session if that is where the results are.
  doe::Study study_with_results() const;
  /// Another command for the same study, to tell the user of.
  std::string command_line(std::string_view verb, const doe::Study& study) const;
};

/// The options that `doe info`, `doe generate` and `doe run` share.
struct DesignArguments : StudyArguments {
  std::optional<std::string> csv;

  void declare(Command& command);
  doe::Study read_study() const;
  /// What --csv would write. Throws InputError if its file has something that would be lost.
  std::string checked_csv(const doe::Study& study, const doe::Design& design,
                          bool with_results) const;
  /// Writes the runs, and any results so far, if --csv asks for them.
  void write_csv(const doe::Study& study, const doe::Design& design, bool with_results) const;
};

/// Writes the script that makes the design's runs. It may add to results that are `under_way`.
void write_runner(const doe::Study& study, const doe::Design& design, bool under_way,
                  const std::string& output, bool in_python);

/// The runs that the results belong to, even if the study has changed since, or else those to come.
doe::Design design_to_show(const doe::Study& study, std::optional<std::int64_t> seed);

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
