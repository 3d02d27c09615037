#include <algorithm>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cli/interrupt.hpp"
#include "cli/outputs.hpp"
#include "cli/tune_arguments.hpp"
#include "jit/device_state.hpp"
#include "report/search_report.hpp"
#include "report/sizes_report.hpp"
#include "tune/gemm_search.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::cli {
namespace {

void print_count(const Space& space, const std::string& format) {
  const Count count = space.count();
  if (format == "table") return fmt::print("{}\n", count.text());
  report::ResultTable table({{"count"}, {"exact"}});
  const bool fits = count.exact && *count.exact <= INT64_MAX;
  table.add_row({fits ? report::Cell(*count.exact) : report::Cell(count.estimate), fits});
  table.print(report::parse_format(format));
}

void print_outcome(const SizesOutcome& outcome, const std::vector<std::string>& names,
                   const std::string& format) {
  const bool is_one = outcome.sizes.size() == 1;
  const SearchOutcome& first = outcome.sizes.front().search;
  if (format == "csv") return fmt::print("{}", report::evaluations_csv(outcome));
  if (format == "json")
    return fmt::print("{}",
                      is_one ? report::search_json(first) : report::sizes_json(outcome, names));
  fmt::print("{}", is_one ? report::search_summary(first) : report::sizes_summary(outcome, names));
}

void fail_without_choice(const SizeOutcome& size) {
  if (size.choice) return;
  const std::string where = size.size.empty() ? "" : " at " + settings_text(size.size);
  if (!size.search.finalists.empty()) {
    fail("none of the configurations that were kept works{}; raise --most-configurations", where);
  }
  const std::vector<Record>& records = size.search.results.records;
  const auto failed =
      std::ranges::find_if(records, [](const Record& record) { return !record.measurement.ok(); });
  fail("no configuration worked{}{}{}{}", where,
       size.search.resumed > 0 ? " (--fresh tries all the stored ones again)" : "",
       failed == records.end() ? "" : "; the first failure was:\n",
       failed == records.end() ? "" : failed->measurement.message);
}

void refuse_to_overwrite_sources(const report::SearchFiles& files, const TuningSpec& spec,
                                 const Inputs& used = {}) {
  for (const auto& output : {files.output, files.report, files.winner}) {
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

/// `spec` is the one that is run, if any is.
void search_and_report(const TuneArguments& arguments, std::span<const Subject> subjects,
                       const std::vector<std::string>& names, SearchOptions defaults,
                       const TuningSpec* spec = nullptr) {
  if (arguments.count) {
    for (const Subject& subject : subjects) print_count(subject.space, arguments.format);
    return;
  }
  report::SearchFiles files = arguments.files;
  files.facts = {names, spec == nullptr ? "" : spec->path().string(), timing_of(arguments)};
  files.check(subjects);
  if (spec != nullptr) refuse_to_overwrite_sources(files, *spec);
  const SearchOptions options = search_options(arguments, std::move(defaults));
  const SizesOutcome outcome = search_sizes(subjects, options, arguments.most_configurations);
  for (const SizeOutcome& size : outcome.sizes) {
    if (spec != nullptr) refuse_to_overwrite_sources(files, *spec, size.search.state.inputs);
  }
  const bool is_cancelled = outcome.stop == StopReason::cancelled;
  const auto has_results = [](const SizeOutcome& size) {
    return !size.search.results.records.empty();
  };
  // Ctrl-C during the check of stored results must not empty the last search's outputs.
  if (!is_cancelled || std::ranges::all_of(outcome.sizes, has_results)) {
    print_outcome(outcome, names, arguments.format);
    files.write(subjects, outcome, options);
  }
  if (is_cancelled && !arguments.replay) note("interrupted; the same command resumes");
  end_if_interrupted();
  // Only the merged results can tell that nothing works.
  if (!arguments.scale.shard()) std::ranges::for_each(outcome.sizes, fail_without_choice);
}

void tune_replay(const TuneArguments& arguments, const std::optional<TuningSpec>& spec) {
  if (arguments.store) reject("a replay measures nothing, so it stores nothing; drop --store");
  if (const PoolOptions pool = arguments.scale.pool();
      pool.ray || pool.workers || arguments.scale.shard()) {
    reject(
        "a replay measures nothing, so there is no work to share; drop --ray, --workers and "
        "--shard");
  }
  const std::vector<Results> experiments = replayed_results(arguments);
  if (experiments.empty()) reject("{} has no results", arguments.replay.value());
  if (experiments.size() > 1 && !arguments.problems && arguments.constants.empty()) {
    reject("{} has {} experiments; choose sizes with --constant or --problems, or export one",
           arguments.replay.value(), experiments.size());
  }
  const SizeList list = sizes_of(arguments, experiments.front().experiment.problem);
  SearchOptions defaults = spec ? read_search_options(*spec) : SearchOptions{};
  if (!spec) defaults.objectives = experiments.front().objectives;
  search_and_report(arguments, replay_subjects(experiments, list.sizes, spec ? &*spec : nullptr),
                    list.names, std::move(defaults));
}

void tune_gemm(const TuneArguments& arguments, const std::string& sizes) {
  if (arguments.spec || arguments.replay)
    reject("--gemm takes the place of a T1 file or --replay; give only one");
  if (!arguments.cache.empty() || arguments.runner.repeats)
    reject("--gemm times as 'tilewise bench' does; drop --cache and --repeats");
  if (arguments.problems || !arguments.constants.empty() || !arguments.files.tables.empty()) {
    reject(
        "--gemm tunes one problem, and saves its winner itself; drop --constant, --problems and "
        "--table");
  }
  const GemmOptions& gemm = arguments.gemm_options;
  const auto workload = gemm::Workload::packed(gemm.problem(sizes), gemm.constraints());
  if (arguments.count)
    return print_count(gemm_space(workload, Device::local().state().description), arguments.format);
  // Its space depends on the GPU that the search is given.
  const Subject subject{.space = Space({Parameter::boolean("unknown")}),
                        .search = [&](const Space&, const SearchOptions& options) {
                          return search_gemm(workload, arguments.runner.device, options);
                        }};
  search_and_report(arguments, {&subject, 1}, {}, {});
}

void tune_spec(const TuneArguments& arguments, const TuningSpec& spec) {
  const SizeList list = sizes_of(arguments, spec.constants());
  RunnerSettings settings = runner_settings(arguments);
  std::vector<Subject> subjects;
  for (const Variables& size : list.sizes) {
    subjects.push_back(spec_subject(spec.with(size), size, settings));
    settings.is_checked_by_caller = true;  // One warning will do.
  }
  search_and_report(arguments, subjects, list.names,
                    arguments.count ? SearchOptions{} : read_search_options(spec), &spec);
}

void refuse_stray_options(const TuneArguments& arguments) {
  if (!arguments.gemm && arguments.gemm_options.is_changed())
    reject("--dtype, --sms and the like describe a GEMM; use them with --gemm MxNxK");
  if (arguments.tolerance && !arguments.check) reject("--tolerance goes with --check");
  if (arguments.device && !arguments.compile_only && !arguments.replay) {
    reject(
        "--device describes a GPU for --compile-only or --replay; choose one to run on with --gpu");
  }
  const std::array modes{arguments.count, arguments.compile_only, arguments.check.has_value()};
  if (std::ranges::count(modes, true) > 1)
    reject("give only one of --count, --compile-only and --check");
  if ((arguments.gemm && arguments.check) ||
      ((arguments.gemm || arguments.replay) && arguments.compile_only)) {
    reject("{} is for a T1 file's kernel or command",
           arguments.check ? "--check" : "--compile-only");
  }
}

void tune(const TuneArguments& arguments) {
  refuse_stray_options(arguments);
  if (arguments.check) return check_dispatch_table(arguments, *arguments.check);
  if (arguments.files.output) refuse_to_export_over_measurements(*arguments.files.output);
  if (arguments.gemm) return tune_gemm(arguments, *arguments.gemm);
  std::optional<TuningSpec> spec;
  if (arguments.spec) spec.emplace(*arguments.spec);
  if (arguments.replay) return tune_replay(arguments, spec);
  if (!spec) reject("there is nothing to tune; give a T1 file, --gemm MxNxK or --replay FILE");
  if (arguments.compile_only) return compile_configurations(arguments, *spec);
  tune_spec(arguments, *spec);
}

void declare_size_options(Command& command, TuneArguments& into) {
  command.section("Sizes and deployment")
      .option("--constant NAME=VALUES", &into.constants,
              "Tune for each value, as in N=256,1024; one budget covers all")
      .option("--problems FILE", &into.problems, "Tune for each row of this table of constants")
      .option("--table FILE", &into.files.tables,
              "Write a dispatch table, as JSON or, to a .h file, as C++")
      .option("--most-configurations K", &into.most_configurations,
              "Serve all sizes with at most K configurations")
      .within(1)
      .option("--check FILE", &into.check, "Time a table's entries again; exit 1 if any is stale")
      .option("--tolerance X", &into.tolerance, "How far an entry's time may move (default: 0.1)");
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
      .flag("--keep-spills", &into.keep_spills, "Run CUDA configurations that spill registers too")
      .flag("--fresh", &into.fresh, "Measure again what the store already has");
}

void declare_tune(Command& command) {
  TuneArguments& arguments = command.action(tune);
  command.option("SPEC FILE", &arguments.spec, "A T1 file: the space, and the kernel or command")
      .option("--replay FILE", &arguments.replay, "Search earlier results instead of running")
      .option("--gemm MxNxK", &arguments.gemm,
              "Tune one of our GEMMs, and save the winner for select and matmul")
      .flag("--count", &arguments.count, "Print the number of valid configurations, and stop")
      .flag("--compile-only", &arguments.compile_only,
            "Build configurations and run none; needs no GPU");
  declare_device_name(command, &arguments.device,
                      "The GPU to compile for, or that replayed timings came from");
  declare_search_options(command, arguments);
  declare_size_options(command, arguments);
  declare_measuring_options(command, arguments);
  arguments.scale.declare(command);
  arguments.gemm_options.declare_kind(command);
  declare_format(command, arguments.format);
  command
      .option("--output FILE", &arguments.files.output,
              "Write every evaluation, as T4 or, to a .csv file, as CSV")
      .option("--report FILE", &arguments.files.report, "Write an HTML report")
      .option("--winner FILE", &arguments.files.winner,
              "Write the winner as #defines or, to a .json file, as JSON")
      .example("tilewise tune examples/tune/opencl/matmul.json --budget 30 --report report.html")
      .example("tilewise tune --replay cache.json.gz --budget 100 --seed 1 --output out.json")
      .example(
          "tilewise tune examples/tune/c/transpose.json --budget 12 --constant N=64,256 --table "
          "sizes.json")
      .example("tilewise tune examples/tune/cuda/blur.json --budget 4 --compile-only --device a100")
      .example("tilewise tune --gemm 200x4096x14336 --budget 40");
}

const Registration tune_command("tune", "Find the best configuration of a kernel or a command",
                                declare_tune);

}  // namespace
}  // namespace tilewise::cli
