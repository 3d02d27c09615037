#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/doe_design.hpp"
#include "doe/sequence/ledger.hpp"
#include "report/study/progress.hpp"

namespace tilewise::cli {
namespace {

struct SheetArguments : StudyArguments {
  std::string format = "csv";
  std::optional<std::string> output;
  bool partial = false;

  void declare(Command& command) {
    declare_study(command);
    command.section("Output")
        .choice("--format", &format, {"table", "csv", "json", "tsv", "markdown"}, "How to write it")
        .option("--output FILE", &output, "Where to write (default: stdout)");
  }

  /// An earlier file may be replaced if its lines are all in `table` or in the `blank` one.
  std::string checked_text(const doe::Study& study, const report::ResultTable& table,
                           const report::ResultTable& blank) const {
    std::string text = report::sheet_text(table, format);
    if (!output) return text;
    protect_inputs(study, *output);
    protect_lines(*output, {text, report::sheet_text(blank, format)});
    return text;
  }

  void write(const std::string& text) const {
    if (!output) return fmt::print("{}", text);
    write_file(*output, text);
    note("wrote {}", *output);
  }
};

void export_data(const SheetArguments& arguments) {
  const doe::Study study = arguments.study_with_results();
  const doe::Design design = design_to_show(study, arguments.seed);
  const report::ResultTable table = report::data_table(study, design, arguments.partial);
  for (const doe::Run& run : design.runs) {
    if (const std::string fault = doe::status_of(study, run.number).fault; !fault.empty())
      warn("{}", fault);
  }
  if (const std::size_t absent = design.runs.size() - table.rows().size(); absent > 0)
    warn("{} of {} runs lack a result, and are left out; --partial lists them too", absent,
         design.runs.size());
  arguments.write(arguments.checked_text(study, table, report::blank_data_table(study, design)));
}

void export_worksheet(const SheetArguments& arguments) {
  const doe::Study study = arguments.study_with_results();
  const doe::Design design = design_to_show(study, arguments.seed);
  const std::string text =
      arguments.checked_text(study, report::noted_worksheet(study, design, true),
                             report::noted_worksheet(study, design, false));
  // Results will come back under these numbers.
  if (const doe::ResultsFolder folder(study); folder.last_result() == 0 && !design.handed_out) {
    doe::Ledger ledger(study, arguments.seed);
    ledger.hand_out(ledger.design());
    note("saved the order of the runs in {}", folder.order_file().string());
  }
  arguments.write(text);
}

void declare_export_data(Command& command) {
  SheetArguments& arguments = command.action(export_data);
  arguments.declare(command);
  command.flag("--partial", &arguments.partial, "List the runs that lack a result too")
      .example("tilewise doe export-data --config config.json --format tsv --output data.tsv");
}

void declare_export_worksheet(Command& command) {
  command.action(export_worksheet).declare(command);
  command.example("tilewise doe export-worksheet --config config.json --format markdown");
}

const Registration export_data_command("doe export-data", "Write a study's runs and their results",
                                       declare_export_data);
const Registration export_worksheet_command("doe export-worksheet",
                                            "Write a sheet of runs to make and fill in by hand",
                                            declare_export_worksheet);

}  // namespace
}  // namespace tilewise::cli
