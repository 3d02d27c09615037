#include <algorithm>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/option_values.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/interrupt.hpp"
#include "cli/outputs.hpp"
#include "cli/scale_options.hpp"
#include "jit/device_state.hpp"
#include "measure/replay_runner.hpp"
#include "report/result_tables.hpp"
#include "report/search_report.hpp"
#include "store/read_results.hpp"
#include "store/write_results.hpp"
#include "tune/gemm_search.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::cli {
namespace {

struct TuneArguments {
  std::optional<std::string> spec;
  std::optional<std::string> replay;
  std::optional<std::string> gemm;
  GemmOptions gemm_options;
  bool count = false;

  std::optional<std::string> strategy;
  std::int64_t seed = 0;
  std::optional<std::int64_t> budget;
  std::optional<std::string> time_limit;
  std::optional<double> target;
  std::vector<std::string> objectives;
  std::vector<std::string> metrics;
  std::optional<std::string> prior;

  RunnerSettings runner;
  std::string cache;
  std::optional<std::string> timeout;
  std::optional<int> jobs;
  int retime = SearchOptions{}.retime_rounds;
  std::optional<std::string> store;
  bool fresh = false;
  ScaleOptions scale;

  std::optional<std::string> output;
  std::optional<std::string> report;
  std::optional<std::string> winner;
  std::string format = "table";
};

/// Lays the command line over what a specification asks for.
SearchOptions search_options(const TuneArguments& arguments, SearchOptions options) {
  options.strategy = arguments.strategy.value_or(options.strategy);
  options.seed = arguments.seed;
  if (arguments.budget || arguments.time_limit || arguments.target) {
    options.budget = arguments.budget;
    options.time_limit_seconds.reset();
    if (arguments.time_limit)
      options.time_limit_seconds = parse_seconds(*arguments.time_limit, "--time-limit");
    options.target = arguments.target;
  }
  if (!arguments.objectives.empty()) options.objectives.clear();
  for (const std::string& list : arguments.objectives) {
    for (const std::string_view text : split(list, ','))
      options.objectives.push_back(Objective::parse(trim(text)));
  }
  for (const std::string& text : arguments.metrics)
    options.metrics.push_back(parse_derived_metric(text));
  if (arguments.prior) options.prior = read_all_results(*arguments.prior);
  if (arguments.timeout) options.timeout_seconds = parse_seconds(*arguments.timeout, "--timeout");
  options.jobs = arguments.jobs;
  options.retime_rounds = arguments.retime;
  if (!arguments.replay) options.store = arguments.scale.store(arguments.store);
  options.shard = arguments.scale.shard();
  options.pool = arguments.scale.pool();
  if (options.pool.ray && arguments.runner.device) {
    reject("Ray gives each worker its GPU; drop --gpu");
  }
  options.resume = !arguments.fresh;
  options.show_progress = true;
  options.cancel = catch_interrupts();
  return options;
}

void print_count(const Space& space, const std::string& format) {
  const Count count = space.count();
  if (format == "table") return fmt::print("{}\n", count.text());
  report::ResultTable table({{"count"}, {"exact"}});
  const bool fits = count.exact && *count.exact <= INT64_MAX;
  table.add_row({fits ? report::Cell(*count.exact) : report::Cell(count.estimate), fits});
  table.print(report::parse_format(format));
}

void write_outputs(const TuneArguments& arguments, const SearchOutcome& outcome) {
  if (arguments.format == "table") fmt::print("{}", report::search_summary(outcome));
  if (arguments.format == "json") fmt::print("{}", report::search_json(outcome));
  if (arguments.format == "csv")
    report::records_table({&outcome.results, 1}).print(report::Format::csv);
  if (const auto& path = arguments.output) {
    write_file(*path, path->ends_with(".csv")
                          ? report::records_table({&outcome.results, 1}).render(report::Format::csv)
                          : t4_json(outcome.results));
  }
  if (arguments.report) write_file(*arguments.report, report::search_page(outcome));
  if (const auto& path = arguments.winner; path && !outcome.finalists.empty()) {
    write_file(*path, path->ends_with(".json") ? report::search_json(outcome)
                                               : report::winner_header(outcome));
  }
}

void conclude(const TuneArguments& arguments, const SearchOutcome& outcome) {
  // Ctrl-C during the check of stored results must not empty the last search's outputs.
  if (outcome.stop != StopReason::cancelled || !outcome.results.records.empty()) {
    write_outputs(arguments, outcome);
  }
  if (outcome.stop == StopReason::cancelled && !arguments.replay)
    note("interrupted; the same command resumes");
  end_if_interrupted();
  // Only the merged results can tell that nothing works.
  if (!outcome.finalists.empty() || arguments.scale.shard()) return;
  const std::vector<Record>& records = outcome.results.records;
  const auto failed =
      std::ranges::find_if(records, [](const Record& record) { return !record.measurement.ok(); });
  fail("no configuration worked{}{}{}",
       outcome.resumed > 0 ? " (--fresh tries all the stored ones again)" : "",
       failed == records.end() ? "" : "; the first failure was:\n",
       failed == records.end() ? "" : failed->measurement.message);
}

void refuse_to_overwrite_sources(const TuneArguments& arguments, const TuningSpec& spec,
                                 const Inputs& used = {}) {
  for (const auto& output : {arguments.output, arguments.report, arguments.winner}) {
    if (!output || !std::filesystem::is_regular_file(*output)) continue;
    // A program may well include the last winner, or copy the folder that holds the last report.
    if (report::is_search_output(read_bytes(*output))) continue;
    std::vector<std::filesystem::path> sources = spec.files();
    for (const auto& [name, digest] : used) {
      if (digest != written_file) sources.push_back(spec.folder() / name);
    }
    refuse_to_overwrite(*output, sources);
  }
}

void tune_replay(const TuneArguments& arguments, const std::string& file,
                 const std::optional<TuningSpec>& spec) {
  if (arguments.store) reject("a replay measures nothing, so it stores nothing; drop --store");
  if (const PoolOptions pool = arguments.scale.pool();
      pool.ray || pool.workers || arguments.scale.shard()) {
    reject(
        "a replay measures nothing, so there is no work to share; drop --ray, --workers and "
        "--shard");
  }
  ReplayRunner runner(read_results(file));
  const Space& space = spec ? spec->space() : runner.space();
  if (arguments.count) return print_count(space, arguments.format);
  SearchOptions defaults = spec ? read_search_options(*spec) : SearchOptions{};
  if (!spec) defaults.objectives = runner.results().objectives;
  conclude(arguments, run_search(space, runner, search_options(arguments, std::move(defaults))));
}

void tune_gemm(const TuneArguments& arguments, const std::string& sizes) {
  if (arguments.spec || arguments.replay)
    reject("--gemm takes the place of a T1 file or --replay; give only one");
  if (!arguments.cache.empty() || arguments.runner.repeats)
    reject("--gemm times as 'tilewise bench' does; drop --cache and --repeats");
  const GemmOptions& gemm = arguments.gemm_options;
  const auto workload = gemm::Workload::packed(gemm.problem(sizes), gemm.constraints());
  if (arguments.count)
    return print_count(gemm_space(workload, Device::local().state().description), arguments.format);
  conclude(arguments,
           search_gemm(workload, arguments.runner.device, search_options(arguments, {})));
}

void tune(const TuneArguments& arguments) {
  if (arguments.output) refuse_to_export_over_measurements(*arguments.output);
  if (arguments.gemm) return tune_gemm(arguments, *arguments.gemm);
  if (arguments.gemm_options.is_changed())
    reject("--dtype, --sms and the like describe a GEMM; use them with --gemm MxNxK");
  std::optional<TuningSpec> spec;
  if (arguments.spec) spec.emplace(*arguments.spec);
  if (arguments.replay) return tune_replay(arguments, *arguments.replay, spec);
  if (!spec) reject("there is nothing to tune; give a T1 file, --gemm MxNxK or --replay FILE");
  if (arguments.count) return print_count(spec->space(), arguments.format);
  refuse_to_overwrite_sources(arguments, *spec);
  RunnerSettings settings = arguments.runner;
  if (!arguments.cache.empty()) settings.cold_cache = arguments.cache == "cold";
  const SearchOutcome outcome =
      search_spec(*spec, search_options(arguments, read_search_options(*spec)), settings);
  refuse_to_overwrite_sources(arguments, *spec, outcome.inputs);
  conclude(arguments, outcome);
}

void declare_search_options(Command& command, TuneArguments& into) {
  const std::vector<std::string_view> strategies = strategy_names();
  command.section("Searching")
      .option("--strategy NAME", &into.strategy,
              "One of " + join(strategies, ", ") + " (default: auto)")
      .offering({strategies.begin(), strategies.end()})
      .option("--seed N", &into.seed, "The same seed and results give the same search (default: 0)")
      .option("--budget N", &into.budget,
              fmt::format("Evaluate this many configurations (default: {})", default_budget))
      .within(1, INT64_MAX)
      .option("--time-limit TIME", &into.time_limit,
              "Start no evaluation after this, such as 90s or 2h")
      .option("--target X", &into.target, "Stop once the first objective is this good")
      .option("--objective METRIC", &into.objectives,
              "time, energy, min:NAME or max:NAME; several give a Pareto front (default: time)")
      .offering({"time", "energy"})
      .option("--metric NAME=FORMULA", &into.metrics,
              "Define a metric, such as 'GB/s=8*N/time/1e6'")
      .option("--prior FILE", &into.prior, "Start from another device's or size's results");
}

void declare_measuring_options(Command& command, TuneArguments& into) {
  command.section("Measuring")
      .option("--gpu N", &into.runner.device,
              "The CUDA or OpenCL device to run on (default: every GPU)")
      .within(0)
      .option("--platform N", &into.runner.platform, "The OpenCL platform (default: 0)")
      .within(0)
      .choice("--cache", &into.cache, {"hot", "cold"}, "Whether L2 is emptied before each launch")
      .option("--repeats N", &into.runner.repeats, "Time exactly N runs, instead of until stable")
      .within(1)
      .option("--retime N", &into.retime, "Time the leaders again for N rounds (default: 6)")
      .within(0)
      .option("--timeout TIME", &into.timeout, "Give up on a launch after this (default: 60s)")
      .option("--jobs N", &into.jobs, "Compile N at once (default: up to 4)")
      .within(1, most_jobs)
      .option("--store FILE", &into.store,
              "Keep results here, and resume from it (default: your own)")
      .flag("--fresh", &into.fresh, "Measure again what the store already has");
}

void declare_tune(Command& command) {
  TuneArguments& arguments = command.action(tune);
  command.option("SPEC FILE", &arguments.spec, "A T1 file: the space, and the kernel or command")
      .option("--replay FILE", &arguments.replay, "Search earlier results instead of running")
      .option("--gemm MxNxK", &arguments.gemm,
              "Tune one of our GEMMs, and save the winner for select and matmul")
      .flag("--count", &arguments.count, "Print the number of valid configurations, and stop");
  declare_search_options(command, arguments);
  declare_measuring_options(command, arguments);
  arguments.scale.declare(command);
  arguments.gemm_options.declare_kind(command);
  declare_format(command, arguments.format);
  command
      .option("--output FILE", &arguments.output,
              "Write every evaluation, as T4 or, to a .csv file, as CSV")
      .option("--report FILE", &arguments.report, "Write an HTML report")
      .option("--winner FILE", &arguments.winner,
              "Write the winner as #defines or, to a .json file, as JSON")
      .example("tilewise tune examples/tune/opencl/matmul.json --budget 30 --report report.html")
      .example("tilewise tune --replay cache.json.gz --budget 100 --seed 1 --output out.json")
      .example("tilewise tune --gemm 200x4096x14336 --budget 40");
}

const Registration tune_command("tune", "Find the best configuration of a kernel or a command",
                                declare_tune);

}  // namespace
}  // namespace tilewise::cli
