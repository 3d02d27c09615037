#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_design.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {
namespace {

struct InfoArguments : DesignArguments {
  std::string format = "table";
};

void show_design(const InfoArguments& arguments) {
  const doe::Study study = arguments.read_study();
  const auto [design, under_way, obstacle] = prospect_of(study, arguments.seed);
  if (obstacle) warn("this need not be the order of the results that are there: {}", *obstacle);
  arguments.write_csv(study, design, under_way);
  if (arguments.format == "csv")
    return report::design_table(study, design).print(report::Format::csv);
  const auto describe = arguments.format == "json" ? report::design_json : report::design_summary;
  fmt::print("{}", describe(study, design, doe::assess(study, design)));
}

void declare_doe_info(Command& command) {
  InfoArguments& arguments = command.action(show_design);
  arguments.declare(command);
  declare_format(command, arguments.format, "csv prints only the runs");
  command.example("tilewise doe info --config examples/doe/cuda/study.json")
      .example("tilewise doe info --config config.json --seed 42 --csv worksheet.csv");
}

const Registration doe_info_command("doe info", "Show a study's runs, and what they can estimate",
                                    declare_doe_info);

}  // namespace
}  // namespace tilewise::cli
