#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/doe_design.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {
namespace {

struct GenerateArguments : DesignArguments {
  std::string output = "run_experiments.sh";
  bool dry_run = false;
};

void generate_script(const GenerateArguments& arguments) {
  const doe::Study study = arguments.read_study();
  const auto [design, under_way, obstacle] = prospect_of(study, arguments.seed);
  if (obstacle) warn("the script will not add to the results that are there: {}", *obstacle);
  if (arguments.dry_run) {
    return fmt::print("{}", report::design_summary(study, design, doe::assess(study, design)));
  }
  if (!study.execution.specification.empty()) {
    reject("{} names a specification, which needs no script; use 'tilewise doe run'",
           arguments.config);
  }
  protect_inputs(study, arguments.output);
  protect_script(arguments.output);
  arguments.checked_csv(study, design, under_way);
  write_runner(study, design, under_way, arguments.output, false);
  arguments.write_csv(study, design, under_way);
  for (const std::string& remark : design.notes) note("{}", remark);
  note("wrote {}, with {} runs by {}; run it from this folder", arguments.output,
       design.runs.size(), order_origin(design));
}

void declare_doe_generate(Command& command) {
  GenerateArguments& arguments = command.action(generate_script);
  arguments.declare(command);
  command.option("--output FILE", &arguments.output, "The script (default: run_experiments.sh)")
      .flag("--dry-run", &arguments.dry_run, "Show the design, and write nothing")
      .example("tilewise doe generate --config config.json --output run.sh --seed 42");
}

const Registration doe_generate_command("doe generate",
                                        "Write a shell script that makes a study's runs",
                                        declare_doe_generate);

}  // namespace
}  // namespace tilewise::cli
