#include "cli/doe_design.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {

void DesignArguments::declare(Command& command) {
  command.option("--config FILE", &config, "The study: its factors, responses and design")
      .required()
      .option("--seed N", &seed,
              "Shuffle the runs by this (default: the saved order's, the study's, or 0)")
      .option("--results-dir FOLDER", &results_directory,
              "Where the result files are (default: the study's out_directory)")
      .section("Output")
      .option("--csv FILE", &csv,
              "Write the runs and their responses as a table that --data reads");
}

doe::Study DesignArguments::read_study() const {
  doe::Study study = doe::read_study(config);
  if (results_directory) {
    if (results_directory->empty()) reject("--results-dir is empty; name a folder");
    study.results_directory = *results_directory;
  }
  if (csv) protect_inputs(study, *csv);
  return study;
}

void DesignArguments::write_csv(const doe::Study& study, const doe::Design& design,
                                bool with_results) const {
  if (!csv) return;
  const doe::ResultsFolder results(study);
  write_file(*csv, report::worksheet(study, design, with_results ? &results : nullptr)
                       .render(report::Format::csv));
}

void protect_inputs(const doe::Study& study, const std::string& output) {
  const std::vector<std::string>& command = study.execution.command;
  for (const std::filesystem::path& input :
       {study.file, study.execution.specification, doe::ResultsFolder(study).order_file(),
        std::filesystem::path(command.empty() ? "" : command.front())}) {
    if (std::error_code absent; std::filesystem::equivalent(output, input, absent)) {
      reject("{} belongs to the study, and would be overwritten; name another file to write",
             output);
    }
  }
}

Prospect prospect_of(const doe::Study& study, std::optional<std::int64_t> seed) {
  const doe::ResultsFolder folder(study);
  if (folder.last_result() == 0) return {doe::fresh_design(study, seed)};
  try {
    return {folder.plan(seed), true};
  } catch (const InputError& obstacle) {
    return {doe::fresh_design(study, seed), false, obstacle.what()};
  }
}

}  // namespace tilewise::cli
