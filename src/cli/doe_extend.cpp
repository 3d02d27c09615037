// The commands that add runs to a study.

#include "base/error.hpp"
#include "base/log.hpp"
#include "cli/doe_design.hpp"
#include "doe/analysis/inquiry.hpp"
#include "doe/execute.hpp"
#include "doe/sequence/batch.hpp"
#include "doe/sequence/ledger.hpp"
#include "report/design_summary.hpp"

namespace tilewise::cli {
namespace {

struct ExtendArguments : StudyArguments {
  std::string block;
  std::optional<std::string> output;
  std::string format = "table";
  bool dry_run = false;
  bool undo = false;

  std::optional<bool> new_block() const {
    return block.empty() ? std::nullopt : std::optional(block == "new");
  }

  /// The seed shuffles the new runs. It says the order of the others only where that is not saved.
  std::optional<std::int64_t> seed_of_earlier_runs(const doe::Study& study) const {
    return doe::ResultsFolder(study).read_order() ? std::nullopt : seed;
  }

  void declare_outputs(Command& command, std::string_view script) {
    command.choice("--block", &block, {"new", "last"}, "Which block the runs are in")
        .flag("--undo", &undo, "Take back the runs that were added last, if none has a result")
        .section("Output")
        .flag("--dry-run", &dry_run, "Print the runs, and add none")
        .option("--output FILE", &output,
                fmt::format("The script that makes them (default: {})", script))
        .choice("--format", &format, {"table", "csv", "json", "sh", "py"},
                "How to print them; with py, the script is in Python");
  }
};

struct AugmentArguments : ExtendArguments {
  doe::Augmentation how;
};

struct BatchArguments : ExtendArguments {
  std::optional<std::string> strategy;
  std::optional<int> size;
  analysis::Request request;
};

constexpr const char* augmented_script = "run_experiments_augmented.sh";
constexpr const char* batch_script = "run_next_batch.sh";

void undo_addition(const ExtendArguments& arguments, const doe::Study& study) {
  if (arguments.dry_run) reject("--undo cannot go with --dry-run");
  const doe::Addition undone = doe::Ledger(study, arguments.seed).undo_addition();
  note("took back {}", report::addition_text(undone));
}

void print_added_runs(const ExtendArguments& arguments, const doe::Study& study, doe::Design design,
                      std::size_t earlier) {
  design.runs.erase(design.runs.begin(),
                    design.runs.begin() + static_cast<std::ptrdiff_t>(earlier));
  const bool for_people = arguments.format != "csv" && arguments.format != "json";
  report::design_table(study, design, for_people)
      .print(for_people ? report::Format::table : report::parse_format(arguments.format));
}

/// `choose` gets the study's runs so far, while no other command can change them.
void extend_study(const ExtendArguments& arguments, const doe::Study& study, const char* script,
                  const std::function<std::optional<doe::Extension>(doe::Design)>& choose) {
  const std::string output = arguments.output.value_or(script);
  const bool has_script = !study.execution.command.empty();
  if (arguments.output && !has_script)
    reject("--output writes a script that calls a test script, and {} has none", arguments.config);
  if (has_script && !arguments.dry_run) {
    protect_inputs(study, output);
    protect_script(output);
  }
  const doe::ResultsFolder folder(study);
  const std::optional<std::int64_t> seed = arguments.seed_of_earlier_runs(study);
  std::optional<doe::Ledger> ledger;
  if (!arguments.dry_run) ledger.emplace(study, seed);
  const doe::Design before = ledger ? ledger->design() : folder.plan(seed);
  const std::optional<doe::Extension> extension = choose(before);
  if (!extension) return;
  // A kernel's specification may lack a setting, which would stop every later `doe run`.
  if (!study.execution.specification.empty()) doe::rehearse(study, extension->design);
  if (ledger) ledger->hand_out(extension->design);
  print_added_runs(arguments, study, extension->design, before.runs.size());
  for (const std::string& text : extension->notes) note("{}", text);
  if (!ledger) return;

  if (has_script) write_runner(study, ledger->design(), true, output, arguments.format == "py");
  const bool is_by_hand = !has_script && study.execution.specification.empty();
  note("added {}; {} them with: {}{}", report::addition_text(extension->design.additions.back()),
       is_by_hand ? "enter" : "make", arguments.command_line(is_by_hand ? "record" : "run", study),
       is_by_hand   ? " --run all"
       : has_script ? ", or with " + output
                    : "");
}

void augment_study(const AugmentArguments& arguments) {
  if (arguments.how.type.empty() != arguments.undo)
    reject("give either --type, to add runs, or --undo; see 'tilewise doe augment --help'");
  const doe::Study study = arguments.study_with_results();
  if (arguments.undo) return undo_addition(arguments, study);
  doe::Augmentation how = arguments.how;
  how.new_block = arguments.new_block();
  how.seed = arguments.seed;
  extend_study(arguments, study, augmented_script,
               [&](doe::Design design) { return doe::augment(study, std::move(design), how); });
}

void declare_augment(Command& command) {
  AugmentArguments& arguments = command.action(augment_study);
  arguments.declare_study(command);
  command.section("Runs to add")
      .choice("--type", &arguments.how.type,
              {doe::augmentation_names.begin(), doe::augmentation_names.end()}, "What to add")
      .option("--factor NAME", &arguments.how.factors,
              "Fold only this factor over, or give only it axial runs")
      .option("--runs N", &arguments.how.runs, "How many centre points, or D-optimal runs")
      .option("--model FORMULA", &arguments.how.model,
              "What D-optimal runs are for: linear, interactions, quadratic, or terms")
      .offering({"linear", "interactions", "quadratic"})
      .option("--distance X", &arguments.how.distance,
              "Of axial runs from the centre; past 1 they leave the ranges (default: 1)");
  arguments.declare_outputs(command, augmented_script);
  command.example("tilewise doe augment --config config.json --type center_points")
      .example("tilewise doe augment --config config.json --type d_optimal --runs 6 --dry-run");
}

void add_batch(const BatchArguments& arguments) {
  doe::Study study = arguments.study_with_results();
  if (arguments.undo) return undo_addition(arguments, study);
  study.batches.size = arguments.size.value_or(study.batches.size);
  if (arguments.strategy) study.batches.strategy = doe::parse_batch_strategy(*arguments.strategy);
  analysis::Request request = arguments.request;
  request.study = study;
  request.source.seed = arguments.seed_of_earlier_runs(study);
  if (request.responses.empty() && !study.batches.response.empty() &&
      study.batches.strategy != doe::BatchStrategy::multi_objective) {
    request.responses = {study.batches.response};
  }
  const analysis::Inquiry inquiry(request);
  extend_study(arguments, study, batch_script,
               [&](doe::Design design) -> std::optional<doe::Extension> {
                 if (const auto reason = doe::reason_to_stop(study, design, inquiry.analyses())) {
                   note("added no runs, since {}", *reason);
                   return std::nullopt;
                 }
                 return doe::next_batch(study, std::move(design), inquiry.analyses(),
                                        arguments.new_block().value_or(false), arguments.seed);
               });
}

void declare_next_batch(Command& command) {
  BatchArguments& arguments = command.action(add_batch);
  arguments.declare_study(command);
  command
      .flag("--partial", &arguments.request.source.partial, "Go on while some runs lack a result")
      .option("--response NAME", &arguments.request.responses, "Pursue only this response")
      .option("--model FORMULA", &arguments.request.models, "As for 'doe analyze'")
      .option("--goal NAME:GOAL", &arguments.request.goals, "As for 'doe optimize'")
      .section("Runs to add")
      .option("--strategy NAME", &arguments.strategy,
              "refine, explore, balanced, model_guided, bayesian or multi_objective (default: the "
              "study's, or refine)")
      .offering({doe::batch_strategy_names.begin(), doe::batch_strategy_names.end()})
      .option("--batch-size N", &arguments.size, "How many (default: the study's, or 4)")
      .within(1, doe::batch_limit);
  arguments.declare_outputs(command, batch_script);
  command.example(
      "tilewise doe next-batch --config config.json --strategy bayesian --batch-size 6");
}

const Registration augment_command("doe augment",
                                   "Add a fold-over, or axial, centre or D-optimal runs",
                                   declare_augment);
const Registration next_batch_command("doe next-batch", "Add runs where the results point",
                                      declare_next_batch);

}  // namespace
}  // namespace tilewise::cli
