#include <map>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_overwrite.hpp"
#include "cli/outputs.hpp"
#include "report/study/comparison.hpp"

namespace tilewise::cli {
namespace {

struct CompareArguments {
  std::string config;
  std::string baseline;
  std::string candidate;
  doe::ResultSource source;
  std::vector<std::string> responses;
  std::vector<std::string> models;
  std::string format = "table";
  std::optional<std::string> csv;
  std::optional<std::string> html;
};

doe::Observations load_session(const doe::Study& study, doe::ResultSource source,
                               const std::string& path) {
  if (!std::filesystem::exists(path)) reject("there is no folder of results, or table, {}", path);
  (std::filesystem::is_directory(path) ? source.directory : source.data) = path;
  return doe::load_observations(study, source);
}

void write_comparison(const CompareArguments& arguments, const analysis::Comparison& comparison) {
  std::map<std::filesystem::path, std::string> files;
  if (arguments.csv) {
    if (std::filesystem::is_regular_file(*arguments.csv))
      reject("--csv names a folder to write tables in, and {} is a file", *arguments.csv);
    for (const auto& [name, table] : {std::pair("compare_summary.csv", &report::shifts_table),
                                      {"compare_effects.csv", &report::effect_changes_table},
                                      {"compare_runs.csv", &report::pairs_table}}) {
      const std::filesystem::path file = std::filesystem::path(*arguments.csv) / name;
      const std::string& text = files[file] = table(comparison).render(report::Format::csv);
      protect_table(file, text.substr(0, text.find('\n')));
    }
  }
  if (arguments.html) {
    refuse_to_overwrite_measurements(*arguments.html);
    files[*arguments.html] = report::comparison_page(comparison);
  }
  doe::Study study = comparison.study;
  for (const std::filesystem::path session : {arguments.baseline, arguments.candidate}) {
    study.results_directory = session;
    for (const auto& [file, text] : files) {
      refuse_to_overwrite(file, {&session, 1});
      protect_inputs(study, file);
    }
  }
  for (const auto& [file, text] : files) {
    write_file(file, text);
    note("wrote {}", file.string());
  }
}

void compare_sessions(const CompareArguments& arguments) {
  doe::Study study = doe::read_study(arguments.config);
  std::vector<doe::Response> chosen;
  for (const std::string& name : arguments.responses)
    chosen.push_back(study.responses[study.response_index(name)]);
  if (!chosen.empty()) study.responses = std::move(chosen);
  const std::vector<analysis::Formula> formulas(arguments.models.begin(), arguments.models.end());
  const doe::Observations baseline = load_session(study, arguments.source, arguments.baseline);
  const doe::Observations candidate = load_session(study, arguments.source, arguments.candidate);
  const analysis::Comparison comparison = analysis::compare(study, baseline, candidate, formulas);
  for (const std::string& text : comparison.notes) warn("{}", text);
  write_comparison(arguments, comparison);
  if (arguments.format == "csv") return report::shifts_table(comparison).print(report::Format::csv);
  fmt::print("{}", arguments.format == "json" ? report::comparison_json(comparison)
                                              : report::comparison_summary(comparison));
}

void declare_compare(Command& command) {
  CompareArguments& arguments = command.action(compare_sessions);
  command.option("--config FILE", &arguments.config, "The study: its factors, responses and design")
      .required()
      .option("--baseline FOLDER|FILE", &arguments.baseline, "The earlier results, or their table")
      .required()
      .option("--candidate FOLDER|FILE", &arguments.candidate, "Those to compare with them")
      .required()
      .option("--seed N", &arguments.source.seed,
              "What shuffled the runs, if their order wasn't saved")
      .flag("--partial", &arguments.source.partial, "Leave out runs that lack a result")
      .option("--response NAME", &arguments.responses, "Only this response")
      .option("--model FORMULA", &arguments.models,
              "As for 'doe analyze'; 'log(y) ~ default' compares by ratios");
  declare_format(command, arguments.format, "csv is a row for each response");
  command.option("--csv FOLDER", &arguments.csv, "Also write every table into this folder")
      .option("--html FILE", &arguments.html, "Also write a page with plots")
      .example(
          "tilewise doe compare --config config.json --baseline tile_results --candidate after");
}

const Registration compare_command("doe compare",
                                   "Say what changed between two sessions of a study",
                                   declare_compare);

}  // namespace
}  // namespace tilewise::cli
