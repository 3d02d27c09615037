#include <cstdlib>

#include "base/log.hpp"
#include "base/option_values.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/interrupt.hpp"
#include "cli/scale_options.hpp"
#include "jit/device_state.hpp"
#include "learn/collect/collection.hpp"
#include "learn/collect/problems.hpp"
#include "learn/collect/timing_worker.hpp"
#include "learn/training.hpp"
#include "report/table.hpp"
#include "tune/gemm_search.hpp"

namespace tilewise::cli {
namespace {

constexpr std::int64_t most_drawn_problems = 1'000'000;

struct CollectArguments {
  ProblemOptions problems;
  std::optional<std::int64_t> draw;
  std::vector<std::string> layers;
  std::vector<std::string> exclude;
  std::vector<std::string> missed;

  std::string family = "native";
  std::optional<std::string> device;
  std::optional<std::string> model;
  std::optional<std::string> candidates;
  std::optional<std::string> cutlass;
  /// Takes the options that need no looking up.
  learn::CollectOptions options;

  bool dry_run = false;
  bool compile_only = false;
  std::optional<std::string> store;
  std::optional<std::string> time_limit;
  std::optional<std::string> timeout;
  ScaleOptions scale;
  std::string format = "table";
};

void check_collect_arguments(const CollectArguments& arguments) {
  if (arguments.problems.constraints() != Constraints{}) {
    reject(
        "collect times kernels without constraints; drop --sms, --block-multiple, "
        "--group-alignment and --batch-invariant");
  }
  if (!arguments.draw && !arguments.problems.is_given()) {
    reject("no problem is given; use --draw N, write one as MxNxK, or use --problems FILE");
  }
  if (!arguments.draw && (!arguments.layers.empty() || !arguments.missed.empty())) {
    reject("--layers and --missed say where to draw problems; add --draw N");
  }
  if (!arguments.missed.empty() && !arguments.model) {
    reject("--missed needs the model that missed; add --model");
  }
  for (const std::string& file : arguments.missed) {
    std::error_code absent;
    if (!std::filesystem::equivalent(file, arguments.scale.store(arguments.store), absent))
      continue;
    reject("--missed {} would change as it is collected into; name another --store", file);
  }
  if (arguments.compile_only && arguments.scale.pool().ray) {
    reject("--compile-only fills this machine's cache; drop --ray, or split it with --shard");
  }
}

std::vector<ops::Task> problems_to_collect(const CollectArguments& arguments,
                                           const learn::PlanOptions& plan) {
  const ops::Operation& operation = plan.family->facts.operation;
  const learn::DrawingOptions drawing{
      arguments.problems.kind(operation), static_cast<std::size_t>(arguments.draw.value_or(0)),
      static_cast<std::uint64_t>(plan.seed), learn::read_layers(operation, arguments.layers),
      learn::read_layers(operation, arguments.exclude)};
  std::vector<ops::Task> problems;
  if (arguments.problems.is_given()) problems = arguments.problems.tasks(operation);
  const std::size_t dropped = std::erase_if(problems, [&](const ops::Task& task) {
    return drawing.excluded.contains(learn::layer_of(task));
  });
  if (dropped > 0) note("--exclude leaves out {} of the given problems", dropped);
  const std::vector<ops::Task> drawn =
      arguments.missed.empty()
          ? learn::draw_problems(drawing)
          : learn::draw_near_misses(
                drawing, learn::read_timings(arguments.missed, {plan.device, plan.family}),
                learn::ranker_ordering(plan.model));
  problems.insert(problems.end(), drawn.begin(), drawn.end());
  return problems;
}

learn::CollectOptions collect_options(const CollectArguments& arguments) {
  learn::CollectOptions options = arguments.options;
  options.shard = arguments.scale.shard();
  options.store = arguments.scale.store(arguments.store);
  learn::PlanOptions& plan = options.plan;
  plan.family = &ops::find_family(arguments.family);
  plan.device = find_device(arguments.device.value_or("h100"));
  if (plan.spread < 0) reject("--spread is {}; give 0 or more, such as 0.15", plan.spread);
  if (arguments.model) plan.model = ops::Ranker::named(*plan.family, *arguments.model);
  if (arguments.candidates)
    plan.candidates = ops::read_candidates(*arguments.candidates, plan.family).rows;
  if (arguments.timeout) options.timeout_seconds = parse_seconds(*arguments.timeout, "--timeout");
  if (arguments.time_limit) {
    options.time_limit_seconds = parse_seconds(*arguments.time_limit, "--time-limit");
  }
  if (options.timeout_seconds <= 0 || options.time_limit_seconds.value_or(1) <= 0) {
    reject("--timeout and --time-limit must be above 0");
  }
  options.problems = problems_to_collect(arguments, plan);
  return options;
}

void print_plan(const learn::CollectOptions& options) {
  const ops::Family& family = *options.plan.family;
  learn::Planner planner(options.plan);
  fmt::print("{},{}\n", family.facts.operation.columns, family.facts.columns);
  for (const ops::Task& task : options.own_problems()) {
    for (const learn::Timing& planned : planner.plan(task).timings) {
      fmt::print("{},{}\n", task.cells(), family.cells(planned.kernel));
    }
  }
}

learn::CollectSummary collect_on_gpus(const CollectArguments& arguments,
                                      learn::CollectOptions& options) {
  const auto job_on = [&](std::optional<int> gpu) {
    return learn::measuring_job(*options.plan.family, gpu.value_or(0));
  };
  const WorkerPool pool(job_on, arguments.scale.pool());
  const std::string product = pool.experiment().device;
  if (!arguments.device) options.plan.device = description_of(product);
  note("collecting on {} × {}, into {}", pool.members().size(), product, options.store.string());
  return learn::collect(pool, options);
}

void collect_timings(const CollectArguments& arguments) {
  check_collect_arguments(arguments);
  // The workers look for the headers.
  if (arguments.cutlass) ::setenv("TILEWISE_CUTLASS", arguments.cutlass->c_str(), 1);
  learn::CollectOptions options = collect_options(arguments);
  if (!arguments.device && (arguments.dry_run || arguments.compile_only)) {
    options.plan.device = description_of(Device::local().state().description.product);
  }
  if (arguments.dry_run) return print_plan(options);
  options.cancel = catch_interrupts();
  const learn::CollectSummary summary =
      arguments.compile_only ? learn::compile_plan(options) : collect_on_gpus(arguments, options);

  report::ResultTable table(
      {{"problems"}, {"finished"}, {"timed"}, {"failed"}, {"kept"}, {"binaries"}, {"seconds", 1}});
  table.add_row({summary.problems, summary.finished_problems, summary.timed, summary.failed,
                 summary.kept, summary.binaries, summary.seconds});
  table.print(report::parse_format(arguments.format));
  if (summary.finished_problems < summary.problems) note("stopped early; the same command resumes");
  end_if_interrupted();
  if (summary.failed > 0 &&
      (arguments.compile_only ? summary.binaries : summary.timed + summary.kept) == 0) {
    fail("no kernel worked; once the cause is mended, --retry tries them again");
  }
}

void declare_plan_options(Command& command, CollectArguments& into) {
  command.section("Drawing problems")
      .option("--draw N", &into.draw, "Draw N problems of random sizes")
      .within(1, most_drawn_problems)
      .option("--layers FILE", &into.layers, "Draw half of them from this table's n and k")
      .option("--exclude FILE", &into.exclude, "Take no problem with an n and k of this table")
      .option("--missed FILE", &into.missed,
              "Draw problems near those of these timings on which --model picks badly")
      .option("--seed N", &into.options.plan.seed, "The same seed gives the same plan (default: 1)")
      .section("Kernels")
      .choice("--family", &into.family, ops::family_names(), "Whose kernels")
      .option("--kernels N", &into.options.plan.kernels, "How many for each problem (default: 100)")
      .within(1, 20'000)
      .option("--spread X", &into.options.plan.spread,
              "How far from the predicted best they are drawn (default: 0.15)")
      .option("--candidates FILE", &into.candidates, "Only this table's kernels")
      .option("--model NAME|FILE", &into.model,
              "Time the kernels that this ranker favours or doesn't know: mlp, gbdt or a file")
      .offering({"mlp", "gbdt"})
      .option("--cutlass FOLDER", &into.cutlass, "Where CUTLASS's headers are");
  declare_device_name(command, &into.device, "The GPU to plan for (default: this one)");
}

void declare_collect(Command& command) {
  CollectArguments& arguments = command.action(collect_timings);
  arguments.problems.declare(command);
  declare_plan_options(command, arguments);
  command.section("Measuring")
      .flag("--dry-run", &arguments.dry_run, "Print the plan as CSV, and stop")
      .flag("--compile-only", &arguments.compile_only, "Only fill the cache; needs no GPU")
      .option("--store FILE", &arguments.store,
              "Keep timings here, and resume from it (default: your own)")
      .flag("--retry", &arguments.options.retry, "Try again the kernels that failed before")
      .option("--time-limit TIME", &arguments.time_limit, "Stop after this, such as 90s or 2h")
      .option("--timeout TIME", &arguments.timeout, "Give up on a kernel after this (default: 10s)")
      .option("--jobs N", &arguments.options.jobs, "Compile N at once (default: every spare core)")
      .within(1, most_jobs);
  arguments.scale.declare(command);
  declare_format(command, arguments.format);
  command.example("tilewise collect --draw 500 --exclude bench/shapes.csv --store timings.db")
      .example("tilewise collect --problems layers.csv --model my.model --time-limit 10m");
}

const Registration collect_command("collect", "Time GEMM kernels, to train and evaluate rankers on",
                                   declare_collect);

}  // namespace
}  // namespace tilewise::cli
