#include "cli/doe_design.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "doe/test_script.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {

void StudyArguments::declare_study(Command& command) {
  command.option("--config FILE", &config, "The study: its factors, responses and design")
      .required()
      .option("--seed N", &seed,
              "Shuffle the runs by this (default: the saved order's, the study's, or 0)")
      .option("--results-dir FOLDER", &results_directory,
              "Where the result files are (default: the study's out_directory)");
}

void DesignArguments::declare(Command& command) {
  declare_study(command);
  command.section("Output").option(
      "--csv FILE", &csv, "Write the runs and their responses as a table that --data reads");
}

doe::Study StudyArguments::named_study() const {
  doe::Study study = doe::read_study(config);
  if (results_directory) {
    if (results_directory->empty()) reject("--results-dir is empty; name a folder");
    study.results_directory = *results_directory;
  }
  return study;
}

doe::Study StudyArguments::study_with_results() const {
  doe::Study study = named_study();
  study.results_directory = doe::ResultsFolder(study).with_results().path();
  return study;
}

std::string StudyArguments::command_line(std::string_view verb, const doe::Study& study) const {
  std::vector<std::string> words{"tilewise", "doe", std::string(verb), "--config", config};
  if (results_directory || study.results_directory.filename() == "latest")
    words.insert(words.end(), {"--results-dir", study.results_directory});
  return doe::command_line({.arguments = words});
}

doe::Study DesignArguments::read_study() const {
  doe::Study study = named_study();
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
  std::string text = report::worksheet(study, design, with_results).render(report::Format::csv);
  protect_worksheet(study, *csv, text);
  return text;
}

void DesignArguments::write_csv(const doe::Study& study, const doe::Design& design,
                                bool with_results) const {
  if (csv) write_file(*csv, checked_csv(study, design, with_results));
}

void write_runner(const doe::Study& study, const doe::Design& design, bool under_way,
                  const std::string& output, bool in_python) {
  const std::string script = doe::runner_script(study, design, under_way);
  write_file(output, in_python ? doe::in_python(script) : script, {.executable = true});
}

doe::Design design_to_show(const doe::Study& study, std::optional<std::int64_t> seed) {
  const doe::ResultsFolder folder(study);
  try {
    return folder.plan(seed);
  } catch (const InputError& obstacle) {
    const auto saved = folder.last_result() > 0 ? folder.read_order() : std::nullopt;
    if (!saved || (seed && seed != saved->design.seed)) throw;
    warn("no run can be added: {}", obstacle.what());
    return saved->design;
  }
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
