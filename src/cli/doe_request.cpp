#include "cli/doe_request.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/doe_design.hpp"

namespace tilewise::cli {

void declare_request(Command& command, analysis::Request& request) {
  command.option("--config FILE", &request.config, "The study: its factors, responses and design")
      .option("--data FILE", &request.source.data,
              "A table of factors and responses, or without --config also any tuning result")
      .option("--results-dir FOLDER", &request.source.directory,
              "Where the result files are (default: the study's out_directory)")
      .option("--seed N", &request.source.seed,
              "What shuffled the runs, if their order wasn't saved")
      .flag("--partial", &request.source.partial, "Leave out runs that lack a result")
      .option("--response NAME", &request.responses, "Only this response")
      .option("--factor NAME", &request.factors, "Only this column of a table as a factor")
      .option(
          "--model FORMULA", &request.models,
          "default, main, interactions, linear, quadratic, or terms such as 'log(y) ~ a*b + a^2'")
      .offering({"default", "main", "interactions", "linear", "quadratic"})
      .option("--goal NAME:GOAL", &request.goals,
              "max, min or target=V, then any of ,low=V ,high=V ,weight=V ,exponent=V");
}

void warn_about(const analysis::Inquiry& inquiry, bool with_notes) {
  for (const std::string& warning : inquiry.data().warnings) warn("{}", warning);
  if (!with_notes) return;
  for (const analysis::Analysis& analysis : inquiry.analyses()) {
    for (const std::string& text : analysis.notes) note("{}: {}", analysis.response->name, text);
    for (const doe::Settings& run : analysis.shortfall.runs)
      note("{}: add the run {}", analysis.response->name, inquiry.data().study.text(run));
  }
}

void protect_inputs(const analysis::Request& request, const doe::Study& study,
                    const std::string& output) {
  if (std::error_code absent;
      std::filesystem::equivalent(request.source.data.value_or(""), output, absent))
    reject("{} holds the data, and would be overwritten; name another file to write", output);
  protect_inputs(study, output);
}

}  // namespace tilewise::cli
