#include "cli/doe_design.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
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
  if (const auto& withheld = study.execution.withheld; !withheld.empty()) {
    note("the script doesn't get {}; to pass a value, put it under fixed_factors",
         join(withheld, ", "));
  }
  return study;
}

std::string DesignArguments::checked_csv(const doe::Study& study, const doe::Design& design,
                                         bool with_results) const {
  if (!csv) return {};
  const doe::ResultsFolder results(study);
  std::string text = report::worksheet(study, design, with_results ? &results : nullptr)
                         .render(report::Format::csv);
  protect_worksheet(study, *csv, text);
  return text;
}

void DesignArguments::write_csv(const doe::Study& study, const doe::Design& design,
                                bool with_results) const {
  if (csv) write_file(*csv, checked_csv(study, design, with_results));
}

Prospect prospect_of(const doe::Study& study, std::optional<std::int64_t> seed) {
  const doe::ResultsFolder folder(study);
  try {
    return {folder.plan(seed), folder.last_result() > 0};
  } catch (const InputError& obstacle) {
    return {doe::fresh_design(study, seed), false, obstacle.what()};
  }
}

}  // namespace tilewise::cli
