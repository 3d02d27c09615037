#include "cli/common_options.hpp"
#include "cli/doe_design.hpp"
#include "report/study/progress.hpp"

#include <fmt/core.h>

namespace tilewise::cli {
namespace {

struct StatusArguments : StudyArguments {
  std::string format = "table";
};

void show_status(const StatusArguments& arguments) {
  const doe::Study study = arguments.study_with_results();
  const doe::Design design = design_to_show(study, arguments.seed);
  if (arguments.format == "table") return fmt::print("{}", report::status_summary(study, design));
  report::status_table(study, design).print(report::parse_format(arguments.format));
}

void declare_status(Command& command) {
  StatusArguments& arguments = command.action(show_status);
  arguments.declare_study(command);
  declare_format(command, arguments.format, "csv and json list every run");
  command.example("tilewise doe status --config config.json");
}

const Registration status_command("doe status", "Show which of a study's runs are done",
                                  declare_status);

}  // namespace
}  // namespace tilewise::cli
