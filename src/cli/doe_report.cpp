#include "base/files.hpp"
#include "base/log.hpp"
#include "cli/doe_request.hpp"
#include "report/study/summary.hpp"

namespace tilewise::cli {
namespace {

struct ReportArguments {
  analysis::Request request;
  std::optional<std::string> output;
};

void report_study(const ReportArguments& arguments) {
  const analysis::Inquiry inquiry(arguments.request);
  warn_about(inquiry, false);
  const std::string output =
      arguments.output.value_or(inquiry.data().study.processed_directory / "report.html");
  protect_inputs(arguments.request, inquiry.data().study, output);
  write_file(output, report::study_page(inquiry));
  note("wrote {}", output);
}

void declare_report(Command& command) {
  ReportArguments& arguments = command.action(report_study);
  declare_request(command, arguments.request);
  command.section("Output")
      .option("--output FILE", &arguments.output,
              "Where to write (default: report.html, in the study's processed_directory)")
      .example("tilewise doe report --config config.json --output report.html");
}

const Registration report_command("doe report", "Write the analysis as one HTML page, with plots",
                                  declare_report);

}  // namespace
}  // namespace tilewise::cli
