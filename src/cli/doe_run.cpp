#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_design.hpp"
#include "cli/interrupt.hpp"
#include "doe/execute.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {
namespace {

struct RunArguments : DesignArguments {
  RunnerSettings runner;
  std::string store;
  std::optional<std::string> shard;
  bool dry_run = false;
  std::string format = "table";
};

void run_study(const RunArguments& arguments) {
  std::optional<Shard> shard;
  if (arguments.shard) shard = Shard::parse(*arguments.shard);
  const doe::Study study = arguments.read_study();
  const doe::ResultsFolder folder(study);
  const doe::Design design = folder.plan(arguments.seed);
  for (const std::string& remark : design.notes) note("{}", remark);
  if (arguments.dry_run) {
    const std::vector<std::string> lines = doe::rehearse(study, design, shard);
    for (const std::string& line : lines) fmt::print("{}\n", line);
    return note("{} of {} runs are left to make", lines.size(), design.runs.size());
  }
  arguments.checked_csv(study, design, true);
  const doe::ExecuteSummary summary =
      doe::execute(study, design, {arguments.runner, arguments.store, catch_interrupts(), shard});
  arguments.write_csv(study, design, true);
  if (summary.cancelled) note("interrupted; the same command resumes");
  end_if_interrupted();
  report::worksheet(study, design, true).print(report::parse_format(arguments.format));
  if (!summary.failed.empty()) {
    fail("{} of {} runs failed; the same command retries them", summary.failed.size(),
         design.runs.size());
  }
  note("made {} runs, and kept {} from before, in {}", summary.made, summary.skipped,
       folder.path().string());
}

void declare_doe_run(Command& command) {
  RunArguments& arguments = command.action(run_study);
  arguments.declare(command);
  command.section("Measuring")
      .flag("--dry-run", &arguments.dry_run, "Print the runs that are left, and make none")
      .option("--gpu N", &arguments.runner.device,
              "The CUDA or OpenCL device to run on (default: 0)")
      .within(0)
      .option("--platform N", &arguments.runner.platform, "The OpenCL platform (default: 0)")
      .within(0)
      .option("--repeats N", &arguments.runner.repeats,
              "Time a kernel N times in each run, instead of until stable")
      .within(1)
      .option("--store FILE", &arguments.store,
              "Add a kernel's measurements to this results store too")
      .option("--shard I/N", &arguments.shard, "Make only the I-th of N fixed slices of the runs");
  declare_format(command, arguments.format);
  command.example("tilewise doe run --config examples/doe/opencl/study.json")
      .example("tilewise doe run --config config.json --seed 42 --csv worksheet.csv");
}

const Registration doe_run_command("doe run", "Make a study's runs, or those that are left",
                                   declare_doe_run);

}  // namespace
}  // namespace tilewise::cli
