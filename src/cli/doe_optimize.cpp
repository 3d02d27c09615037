#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_request.hpp"
#include "report/study/sequence.hpp"
#include "report/study/summary.hpp"

namespace tilewise::cli {
namespace {

struct OptimizeArguments {
  analysis::Request request;
  std::string format = "table";
  int top = 5;
  bool multi = false;
  bool steepest = false;
  std::optional<int> steps;
};

void show_paths(const OptimizeArguments& arguments, const analysis::Inquiry& inquiry) {
  const auto paths = analysis::steepest_paths(inquiry.analyses(), arguments.steps.value_or(10));
  const report::Format format = report::parse_format(arguments.format);
  if (format == report::Format::table) return fmt::print("{}", report::path_summary(paths));
  for (const analysis::SteepestPath& path : paths) {
    for (const std::string& text : path.notes) note("{}: {}", path.analysis->response->name, text);
  }
  report::path_table(paths, report::Reader::program).print(format);
}

void optimize_study(const OptimizeArguments& arguments) {
  if (arguments.steepest && arguments.multi)
    reject("--steepest gives each response its own path, so it cannot go with --multi");
  if (arguments.steps && !arguments.steepest) reject("--steps is only for --steepest");
  const analysis::Inquiry inquiry(arguments.request);
  warn_about(inquiry, !arguments.steepest);
  if (arguments.steepest) return show_paths(arguments, inquiry);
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
  command.flag("--multi", &arguments.multi, "Find the best compromise between the responses")
      .flag("--steepest", &arguments.steepest, "Show the path of steepest ascent or descent")
      .option("--steps N", &arguments.steps, "The length of that path (default: 10)")
      .within(1, 1000);
  declare_format(command, arguments.format);
  command.option("--top N", &arguments.top, "How many of the best runs to list (default: 5)")
      .within(1)
      .example("tilewise doe optimize --config config.json --multi")
      .example("tilewise doe optimize --data runs.csv --goal time:min --model quadratic")
      .example("tilewise doe optimize --config config.json --steepest");
}

const Registration optimize_command("doe optimize",
                                    "Find the best run, and predict the best settings",
                                    declare_optimize);

}  // namespace
}  // namespace tilewise::cli
