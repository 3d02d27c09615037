// The commands that come before there is a study.

#include <algorithm>
#include <map>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "report/study/sequence.hpp"

namespace tilewise {

std::span<const EmbeddedFile> study_templates();

namespace cli {
namespace {

constexpr std::string_view starter_test = R"py(#!/usr/bin/env python3
"""Makes one run. It is called as `test.py --NAME VALUE ... --out FILE`."""

import json
import sys


def measure(settings: dict[str, str]) -> dict[str, float]:
    """Runs the experiment at these settings, and returns a number for each response by name."""
    raise NotImplementedError("write the experiment in measure()")


if __name__ == "__main__":
    options = {name[2:]: value for name, value in zip(sys.argv[1::2], sys.argv[2::2])}
    out = options.pop("out")
    responses = measure(options)
    with open(out, "w") as file:
        json.dump(responses, file)
)py";

struct SuggestArguments {
  doe::Outline outline;
  std::string format = "table";
};

struct InitArguments {
  doe::Outline outline;
  std::optional<std::string> template_name;
  std::string directory = ".";
  bool list = false;
  bool with_test = false;
};

/// Contents by name.
using StudyFiles = std::map<std::string, std::string>;

void declare_outline(Command& command, doe::Outline& outline) {
  command.option("--factors N", &outline.factors, "How many factors there are")
      .within(1, 100)
      .option("--budget N", &outline.budget, "The most runs that can be made")
      .within(1, doe::run_limit)
      .choice("--goal", &outline.goal, {doe::study_goal_names.begin(), doe::study_goal_names.end()},
              "To find what matters, to map it, or to find the best")
      .option("--categorical N", &outline.categorical,
              "How many of the factors are two categories (default: 0)")
      .within(0, 100)
      .option("--responses N", &outline.responses, "How many responses there are (default: 1)")
      .within(1, 100);
}

doe::Suggestion suggestion_for(const doe::Outline& outline) {
  if (outline.factors == 0 || outline.budget == 0)
    reject("choosing a design takes both --factors and --budget");
  return doe::suggest(outline);
}

void suggest_design(const SuggestArguments& arguments) {
  const doe::Suggestion suggestion = suggestion_for(arguments.outline);
  if (arguments.format == "table") return fmt::print("{}", report::suggestion_summary(suggestion));
  report::suggestion_table(suggestion, report::Reader::program)
      .print(report::parse_format(arguments.format));
}

void declare_suggest(Command& command) {
  SuggestArguments& arguments = command.action(suggest_design);
  declare_outline(command, arguments.outline);
  declare_format(command, arguments.format);
  command.example("tilewise doe suggest --factors 6 --budget 20")
      .example("tilewise doe suggest --factors 4 --budget 30 --goal response_surface");
}

std::map<std::string, StudyFiles> templates_by_name() {
  std::map<std::string, StudyFiles> templates;
  for (const auto& [path, content] : study_templates()) {
    const std::vector<std::string_view> parts = split(path, '/');
    const std::string name(parts.back() == "study.json" ? "config.json" : parts.back());
    templates[std::string(parts.front())][name] = content;
  }
  return templates;
}

void list_templates() {
  report::ResultTable table({{"template"}, {"design"}, {"factors"}, {"name"}});
  for (const auto& [name, files] : templates_by_name()) {
    const JsonView study = JsonDocument(files.at("config.json"), name).root();
    table.add_row({name, study.at("settings").at("operation").text(),
                   study.at("factors").items().size(), study.at("metadata").at("name").text()});
  }
  table.print(report::Format::table);
}

StudyFiles template_files(const std::string& name) {
  std::vector<std::string> names;
  for (const auto& [known, files] : templates_by_name()) {
    if (known == name) return files;
    names.push_back(known);
  }
  reject("--template: expected one of {}, got {}; for any other study, give --factors and --budget",
         join(names, ", "), in_quotes(name));
}

StudyFiles outlined_files(const InitArguments& arguments) {
  const doe::Suggestion suggestion = suggestion_for(arguments.outline);
  doe::DesignChoice choice = suggestion.choices[suggestion.chosen];
  note("{}, {} runs: {}", choice.title, choice.runs, choice.merit);
  StudyFiles files;
  if (arguments.with_test) {
    choice.settings.emplace_back("test_script", json_string("./test.py"));
    files["test.py"] = starter_test;
  }
  files["config.json"] = doe::starter_study(arguments.outline, choice);
  return files;
}

void init_study(const InitArguments& arguments) {
  const bool is_outlined =
      arguments.outline.factors > 0 || arguments.outline.budget > 0 || arguments.with_test;
  if (std::ranges::count(
          std::array{arguments.list, arguments.template_name.has_value(), is_outlined}, true) != 1)
    reject("give one of --list, --template NAME, or --factors N with --budget N");
  if (arguments.list) return list_templates();
  const StudyFiles files =
      is_outlined ? outlined_files(arguments) : template_files(*arguments.template_name);
  const std::filesystem::path folder =
      std::filesystem::path(arguments.directory) / arguments.template_name.value_or("");
  for (const auto& [name, content] : files) {
    if (exists(symlink_status(folder / name)))
      reject("{} is there already; name another --output-dir", (folder / name).string());
  }
  for (const auto& [name, content] : files) {
    write_file(folder / name, content, {.executable = content.starts_with("#!")});
    fmt::print("{}\n", (folder / name).lexically_normal().string());
  }
  // Without it, the study would take a folder of that name in the current one for its own.
  std::error_code taken;
  std::filesystem::create_directory(folder / "results", taken);
  if (is_outlined) note("give the factors and responses their names, levels and goals next");
}

void declare_init(Command& command) {
  InitArguments& arguments = command.action(init_study);
  declare_outline(command, arguments.outline);
  command.flag("--with-test", &arguments.with_test, "Also write a test script to fill in")
      .section("Templates")
      .option("--template NAME", &arguments.template_name,
              "Copy this study into a folder of its name")
      .flag("--list", &arguments.list, "List the templates")
      .section("Output")
      .option("--output-dir FOLDER", &arguments.directory, "Where to write (default: here)")
      .example("tilewise doe init --factors 5 --budget 20 --with-test --output-dir my_study")
      .example("tilewise doe init --template cuda");
}

const Registration suggest_command("doe suggest", "Choose a design for so many factors and runs",
                                   declare_suggest);
const Registration init_command("doe init", "Write a new study", declare_init);

}  // namespace
}  // namespace cli
}  // namespace tilewise
