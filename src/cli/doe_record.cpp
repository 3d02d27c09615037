#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "cli/doe_design.hpp"
#include "doe/sequence/ledger.hpp"
#include "report/study/tables.hpp"

namespace tilewise::cli {
namespace {

struct RecordArguments : StudyArguments {
  std::optional<std::string> run;
  std::vector<std::string> values;
  std::optional<std::string> data;
  bool replace = false;
};

doe::ResponseValues given_values(const doe::Study& study, const std::vector<std::string>& items) {
  doe::ResponseValues values(study.responses.size());
  for (const std::string& item : items) {
    const std::size_t sign = item.rfind('=');
    if (sign == std::string::npos) reject("--value: expected NAME=NUMBER, got {}", in_quotes(item));
    const std::string name(trim(item.substr(0, sign)));
    std::optional<double>& value = values[study.response_index(name)];
    if (value) reject("--value gives {} twice", in_quotes(name));
    value = parse_real(item.substr(sign + 1), "--value " + name);
  }
  return values;
}

/// Nothing for an empty line, or at the end of the input. A person may try again.
std::optional<double> ask_for(const doe::Response& response, std::optional<double> known) {
  const bool is_person = ::isatty(STDIN_FILENO) != 0;
  while (true) {
    if (is_person) {
      fmt::print(stderr, "  {}{}: ", report::with_unit(response.name, response.unit),
                 known ? fmt::format(" [{}]", *known) : "");
    }
    std::string line;
    if (!std::getline(std::cin, line) || trim(line).empty()) return std::nullopt;
    if (!is_person) return parse_real(line, response.name);
    if (const std::optional<double> number = to_real(line)) return number;
    fmt::print(stderr, "  Expected a number such as 1.25, or nothing to skip it.\n");
  }
}

/// Each run is saved as soon as it is typed. Returns how many had news.
int record_typed(const doe::Study& study, doe::Ledger& ledger, std::span<const doe::Run> runs,
                 bool replace) {
  int changed = 0;
  for (const doe::Run& run : runs) {
    const doe::RunStatus status = doe::status_of(study, run.number);
    const bool is_done = status.state == doe::RunStatus::State::done;
    if (is_done && !replace && runs.size() == 1)
      reject("run {} has its result already; to change it, add --replace", run.number);
    if ((is_done && !replace) || !std::cin) continue;
    doe::ResponseValues values(study.responses.size());
    ledger.check(run.number, values, replace);
    fmt::print(stderr, "Run {}: {}\n", run.number, report::display(study.text(run.settings)));
    for (std::size_t r = 0; r < values.size(); ++r) {
      if (replace || !status.values[r]) values[r] = ask_for(study.responses[r], status.values[r]);
    }
    changed += ledger.record(run.number, values, replace) ? 1 : 0;
  }
  return changed;
}

int record_runs(const RecordArguments& arguments, const doe::Study& study, doe::Ledger& ledger) {
  std::span<const doe::Run> runs = ledger.design().runs;
  if (*arguments.run != "all") {
    const std::int64_t number = to_integer(*arguments.run).value_or(0);
    if (number < 1 || number > std::ssize(runs))
      reject("--run: expected from 1 to {}, or all, got {}", runs.size(),
             in_quotes(*arguments.run));
    runs = runs.subspan(number - 1, 1);
  }
  if (arguments.values.empty()) return record_typed(study, ledger, runs, arguments.replace);
  const doe::Run& run = runs.front();
  const bool has_news =
      ledger.record(run.number, given_values(study, arguments.values), arguments.replace);
  note("run {} is {}", run.number, report::display(study.text(run.settings)));
  return has_news ? 1 : 0;
}

void record_results(const RecordArguments& arguments) {
  if (arguments.run.has_value() == arguments.data.has_value())
    reject("give either --run, with a number or all, or a filled-in worksheet as --data");
  if (!arguments.values.empty() && arguments.run.value_or("all") == "all")
    reject("--value is one run's result, so it needs that run's number as --run");
  const doe::Study study = arguments.study_with_results();
  doe::Ledger ledger(study, arguments.seed);
  const int changed = arguments.data ? ledger.record_sheet(doe::read_sheet(study, *arguments.data),
                                                           arguments.replace)
                                     : record_runs(arguments, study, ledger);
  const auto done = std::ranges::count_if(ledger.design().runs, [&](const doe::Run& run) {
    return doe::status_of(study, run.number).state == doe::RunStatus::State::done;
  });
  note("recorded {} run{} in {}; {} of {} are done", changed, changed == 1 ? "" : "s",
       study.results_directory.string(), done, ledger.design().runs.size());
}

void declare_record(Command& command) {
  RecordArguments& arguments = command.action(record_results);
  arguments.declare_study(command);
  command.section("Results")
      .option("--run N|all", &arguments.run, "Ask for this run's results, or for all that are left")
      .option("--value NAME=NUMBER", &arguments.values, "A result of that run, without being asked")
      .option("--data FILE", &arguments.data, "Take the results from a filled-in worksheet")
      .flag("--replace", &arguments.replace, "Change results too, and keep the old ones aside")
      .example("tilewise doe record --config config.json --run 3 --value time=1.25 --replace");
}

const Registration record_command("doe record", "Enter the results of runs that were made by hand",
                                  declare_record);

}  // namespace
}  // namespace tilewise::cli
