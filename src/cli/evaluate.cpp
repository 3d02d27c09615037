#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cli/timing_options.hpp"
#include "learn/training.hpp"
#include "report/regret_report.hpp"

namespace tilewise::cli {
namespace {

using ops::Ranker;

struct EvaluateArguments {
  TimingOptions timings;
  std::vector<std::string> models;
  std::vector<std::string> selectors;
  std::string by = "all";
  std::optional<std::string> report;
  std::string format = "table";
};

learn::Ordering checked_ordering(const Ranker::Shared& ranker, const learn::Timings& timings) {
  const std::string digest = timings.digest();
  for (const ranking::TrainingRun& run : ranker->model.history) {
    if (run.digest != digest) continue;
    warn("{} was trained on these very timings, so they flatter it", ranker->origin);
  }
  return learn::ranker_ordering(ranker);
}

learn::Ordering ordering_named(const std::string& name, const learn::Timings& timings) {
  if (name == "analytical") return learn::analytical_ordering();
  if (name == "random") return learn::random_ordering(1);
  if (name != "mlp" && name != "gbdt") {
    reject("--selector is {}; expected one of mlp, gbdt, analytical, random", in_quotes(name));
  }
  return checked_ordering(Ranker::named(timings.family(), name), timings);
}

std::vector<std::string> built_in_selectors(const ops::Family& family) {
  std::vector<std::string> names;
  for (const char* kind : {"mlp", "gbdt"}) {
    if (Ranker::built_in(family, kind)) names.emplace_back(kind);
  }
  names.emplace_back("analytical");
  return names;
}

void evaluate_selectors(const EvaluateArguments& arguments) {
  report::RegretStudy study{arguments.timings.read()};
  const learn::Timings& timings = study.timings;
  const ops::Family& family = timings.family();
  for (const std::string& path : arguments.models) {
    const Ranker::Shared ranker = Ranker::load(family, path);
    study.selectors.push_back({path, regrets_of(timings, checked_ordering(ranker, timings))});
  }
  const bool is_chosen = !arguments.models.empty() || !arguments.selectors.empty();
  for (const std::string& name : is_chosen ? arguments.selectors : built_in_selectors(family)) {
    study.selectors.push_back({name, regrets_of(timings, ordering_named(name, timings))});
  }

  const report::Format format = report::parse_format(arguments.format);
  if (arguments.by == "problem") {
    problem_regret_table(study, format).print(format);
  } else {
    std::vector<learn::ProblemGroup> groups = problem_groups(timings);
    if (arguments.by == "all") groups.resize(1);
    regret_table(study, groups, format).print(format);
  }
  if (arguments.report) write_file(*arguments.report, regret_page(study));
}

void declare_evaluate(Command& command) {
  EvaluateArguments& arguments = command.action(evaluate_selectors);
  arguments.timings.declare(command, TimingOptions::Side::held_out);
  command.section("Selectors")
      .option("--model FILE", &arguments.models, "A model from 'tilewise train'")
      .option("--selector NAME", &arguments.selectors,
              "mlp, gbdt, analytical or random (default: the first three)")
      .offering({"mlp", "gbdt", "analytical", "random"});
  declare_format(command, arguments.format);
  command
      .choice("--by", &arguments.by, {"all", "group", "problem"},
              "Also split by type, layouts, epilogue and m, or list every problem")
      .option("--report FILE", &arguments.report, "Write an HTML report")
      .example("tilewise evaluate models/data/cutlass/validation_times.csv.gz --report regret.html")
      .example("tilewise evaluate timings.csv --fold 1/5 --model my.model --selector analytical");
}

const Registration evaluate_command("evaluate",
                                    "Measure how far selectors' picks are from the best kernels",
                                    declare_evaluate);

}  // namespace
}  // namespace tilewise::cli
