#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_request.hpp"
#include "report/study/summary.hpp"

namespace tilewise::cli {
namespace {

struct OptimizeArguments {
  analysis::Request request;
  std::string format = "table";
  int top = 5;
  bool multi = false;
};

void optimize_study(const OptimizeArguments& arguments) {
  const analysis::Inquiry inquiry(arguments.request);
  warn_about(inquiry, true);
  const std::vector<analysis::Optimum> optima =
      arguments.multi ? std::vector{analysis::optimize_together(inquiry.analyses(), arguments.top)}
                      : analysis::optimize_each(inquiry.analyses(), arguments.top);
  const report::Format format = report::parse_format(arguments.format);
  if (format == report::Format::table) return fmt::print("{}", report::optimum_summary(optima));
  for (const analysis::Optimum& optimum : optima) {
    for (const std::string& text : optimum.notes) note("{}", text);
  }
  report::optima_table(optima).print(format);
}

void declare_optimize(Command& command) {
  OptimizeArguments& arguments = command.action(optimize_study);
  declare_request(command, arguments.request);
  command.flag("--multi", &arguments.multi, "Find the best compromise between the responses");
  declare_format(command, arguments.format);
  command.option("--top N", &arguments.top, "How many of the best runs to list (default: 5)")
      .within(1)
      .example("tilewise doe optimize --config config.json --multi")
      .example("tilewise doe optimize --data runs.csv --goal time:min --model quadratic");
}

const Registration optimize_command("doe optimize",
                                    "Find the best run, and predict the best settings",
                                    declare_optimize);

}  // namespace
}  // namespace tilewise::cli
