#include "base/error.hpp"
#include "base/log.hpp"
#include "base/table.hpp"
#include "cli/common_options.hpp"
#include "cli/doe_design.hpp"
#include "doe/analysis/inquiry.hpp"
#include "report/study/sequence.hpp"

namespace tilewise::cli {
namespace {

struct PowerArguments : StudyArguments {
  analysis::Request request;
  std::optional<double> sigma;
  std::optional<double> plot_sigma;
  std::optional<double> delta;
  analysis::PowerQuestion question;
  std::string format = "table";
};

void show_power(const PowerArguments& arguments) {
  const doe::Study study = arguments.study_with_results();
  const std::vector<analysis::Formula> formulas(arguments.request.models.begin(),
                                                arguments.request.models.end());
  analysis::Request request = arguments.request;
  request.study = study;
  request.source.seed = arguments.seed;
  const bool has_results = request.source.data || doe::ResultsFolder(study).last_result() > 0;
  std::vector<doe::Run> runs;
  if (request.source.data) {
    for (doe::SheetRow& row : rows_of_sheet(study, read_sheet(study, *request.source.data)))
      runs.push_back(std::move(row.run));
  } else if (arguments.sigma) {
    Prospect prospect = prospect_of(study, arguments.seed);
    if (prospect.obstacle) warn("this is for a fresh design: {}", *prospect.obstacle);
    runs = std::move(prospect.design.runs);
  } else {
    runs = design_to_show(study, arguments.seed).runs;
  }

  std::vector<report::ResponsePower> powers;
  const auto add = [&](const std::string& label, const analysis::Formula* formula,
                       analysis::PowerQuestion question) {
    question.plot_sigma = arguments.plot_sigma.value_or(question.plot_sigma);
    question.delta = arguments.delta.value_or(2 * question.sigma);
    powers.push_back(
        {label, power_of(study, runs, formula, question), runs.front().whole_plot > 0});
  };
  if (has_results && !arguments.sigma) {
    const analysis::Inquiry inquiry(request);
    for (const analysis::Analysis& analysis : inquiry.analyses()) {
      if (!analysis.fit) continue;
      add(analysis.name, formula_for(formulas, analysis.response->name),
          with_noise_of(analysis, arguments.question));
    }
  } else {
    if (!arguments.sigma)
      note("with no results and no --sigma, effects are in standard deviations");
    analysis::PowerQuestion question = arguments.question;
    question.sigma = question.plot_sigma = arguments.sigma.value_or(1);
    add("", formulas.empty() ? nullptr : &formulas.back(), question);
  }

  const report::Format format = report::parse_format(arguments.format);
  if (format == report::Format::table) return fmt::print("{}", report::power_summary(powers));
  for (const std::string& text : powers.front().power.notes) note("{}", text);
  report::power_table(powers, report::Reader::program).print(format);
}

void declare_power(Command& command) {
  PowerArguments& arguments = command.action(show_power);
  arguments.declare_study(command);
  command.option("--data FILE", &arguments.request.source.data, "The runs and results, as a table")
      .flag("--partial", &arguments.request.source.partial,
            "Take the noise from the runs that are done")
      .option("--response NAME", &arguments.request.responses, "Only this response")
      .option("--model FORMULA", &arguments.request.models,
              "The terms to test, as for 'doe analyze'")
      .section("Question")
      .option("--sigma X", &arguments.sigma,
              "The standard deviation of a run (default: the results', or 1)")
      .option("--plot-sigma X", &arguments.plot_sigma,
              "That between whole plots (default: the results', or --sigma)")
      .option("--delta X", &arguments.delta, "The effect to find (default: twice --sigma)")
      .option("--alpha X", &arguments.question.alpha, "The level of the tests (default: 0.05)")
      .option("--power X", &arguments.question.target, "The power that is wanted (default: 0.8)");
  declare_format(command, arguments.format);
  command
      .example("tilewise doe power --config examples/doe/cuda/study.json --sigma 200 --delta 150")
      .example("tilewise doe power --config config.json");
}

const Registration power_command("doe power", "Say how small an effect a study's runs can find",
                                 declare_power);

}  // namespace
}  // namespace tilewise::cli
