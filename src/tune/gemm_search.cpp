#include "tune/gemm_search.hpp"

#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "bench/benchmark.hpp"
#include "jit/catalog.hpp"
#include "jit/gpu.hpp"
#include "jit/precompile.hpp"
#include "jit/probe.hpp"
#include "measure/sampling.hpp"
#include "measure/worker.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/selector.hpp"

namespace tilewise {
namespace {

/// The model is never so wrong that the best kernel ranks below this.
constexpr std::size_t gemm_candidates = 2000;

std::vector<std::string> column_names(std::string_view columns) {
  const std::vector<std::string_view> names = split(columns, ',');
  return {names.begin(), names.end()};
}

Configuration values_in(const std::string& cells) {
  return transformed(split(cells, ','), Value::from_text);
}

Config config_from(const Variables& variables) {
  std::vector<std::string> cells;
  for (const std::string& name : column_names(gemm::config_columns))
    cells.push_back(variables.at(name).text());
  return gemm::parse_config(join(cells, ","));
}

/// The GPU, constraints and problem of a search, as a table of one row.
std::string worker_options(const gemm::Workload& workload, int ordinal) {
  return fmt::format("ordinal,sms,group_alignment,{}\n{},{},{},{}\n", gemm::problem_columns,
                     ordinal, workload.constraints.sms, workload.constraints.group_alignment,
                     gemm::csv_cells(workload.problem));
}

class GemmRunner : public Runner {
 public:
  GemmRunner(const gemm::Workload& workload, int ordinal)
      : workload_(workload), ordinal_(ordinal) {}

  RunnerTraits describe() override {
    Experiment experiment{
        .kernel = std::string(backend_->family.facts.stored_name),
        .device = cuda::device_name(ordinal_),
        .versions =
            fmt::format("driver {}, {}", cuda::driver_version().value_or(0), backend_->versions()),
        .method = "bursts on fresh operands, cold L2, " + repetition_.text(),
        .source = backend_->source()};
    const Configuration values = values_in(gemm::csv_cells(workload_.problem));
    std::size_t column = 0;
    for (const std::string& name : column_names(gemm::problem_columns))
      experiment.problem[name] = values[column++];
    if (workload_.constraints.sms != 0) experiment.problem["sms"] = workload_.constraints.sms;
    return {.experiment = experiment, .compiles = true, .gpus = cuda::device_count()};
  }

  /// The binary reaches the measuring process through the cache.
  Build build(const Trial& trial) override {
    jit::compile_config(workload_, config_from(trial.configuration),
                        {.compute_capability = cuda::compute_capability(ordinal_)});
    return {};
  }

  void start() override {
    cuda::use_device(ordinal_);
    timer_.emplace();
    fixture_ = gemm::operation().fixture();
    fixture_->lay_out(gemm::task_of(workload_), {.sets = sets_});
  }

  Measurement run(const Trial& trial, const Build& /*build*/) override try {
    const Config config = config_from(trial.configuration);
    // The space may have been made for another card, which holds other clusters.
    if (const char* reason =
            gemm::native::objection(workload_, config, jit::Gpu::current().device())) {
      return Measurement::failure(Status::invalid, reason);
    }
    const ops::Launch launch = backend_->load(gemm::kernel_of(config), *fixture_);
    trial.start_launch();
    const std::string fault = fixture_->check(launch, timer_->stream().get(), 0x1p24);
    if (!fault.empty()) return Measurement::failure(Status::wrong_answer, fault);

    // The events' own time is shared among the launches, so all configurations get as many.
    const measure::Burst burst = timer_->capture(launch, {.launches = std::max(sets_ - 1, 1)});
    const std::vector<double> samples = sample_until_stable(repetition_, trial.cutoff_ms, [&] {
      trial.start_launch();
      return 1e-3 * burst.replay();
    });
    Measurement measurement = Measurement::of({{time_metric, estimate_median(samples).median}});
    measurement.samples = samples;
    return measurement;
  } catch (const cuda::DriverError& error) {
    return Measurement::failure(Status::runtime_error, error.what());
  }

 private:
  gemm::Workload workload_;
  int ordinal_;
  Repetition repetition_{.max_repeats = 25};
  int sets_ = bench::operand_sets(gemm::task_of(workload_));
  std::unique_ptr<ops::Backend> backend_ = jit::backend_for(gemm::sm90::family());
  std::optional<measure::GpuTimer> timer_;
  std::unique_ptr<ops::Fixture> fixture_;
};

}  // namespace

std::unique_ptr<Runner> make_gemm_runner(const gemm::Workload& workload, int ordinal) {
  return std::make_unique<GemmRunner>(workload, ordinal);
}

std::unique_ptr<Runner> make_gemm_runner_in_worker(const std::string& options) {
  const Table table = Table::parse(options, "the worker's job");
  const auto number = [&](std::string_view name) {
    return static_cast<int>(table.integer(0, table.column(name)));
  };
  const Constraints constraints{.sms = number("sms"), .group_alignment = number("group_alignment")};
  return make_gemm_runner(gemm::Workload::packed(gemm::problems_in(table).front(), constraints),
                          number("ordinal"));
}

Space gemm_space(const gemm::Workload& workload, const DeviceDescription& device) {
  if (gemm::is_empty(workload.problem))
    reject("{} is empty, so there is nothing to tune", gemm::describe(workload.problem));
  const ops::Selector selector{&gemm::sm90::family()};
  const ops::Kernel pick = selector.select(gemm::task_of(workload), device, 1).picks.front().kernel;
  std::vector<Configuration> ranking{values_in(selector.family->cells(pick))};
  for (const ops::Rated& one :
       selector.family->scan(gemm::task_of(workload), device, nullptr, gemm_candidates)) {
    ranking.push_back(values_in(selector.family->cells(one.kernel)));
  }
  return Space::from_list(column_names(gemm::config_columns), ranking);
}

DeviceDescription description_of(const std::string& product) {
  for (const DeviceDescription& known : known_devices()) {
    if (known.product == product) return known;
  }
  for (int ordinal = 0; cuda::has_gpu() && ordinal < cuda::device_count(); ++ordinal) {
    if (cuda::device_name(ordinal) != product) continue;
    cuda::use_device(ordinal);
    return jit::probe_device();
  }
  reject("there is no description of {}; run the command on a machine that has one",
         in_quotes(product));
}

SearchOutcome search_gemm(const gemm::Workload& workload, std::optional<int> ordinal,
                          SearchOptions options) {
  const auto job_on = [&](std::optional<int> gpu) {
    return WorkerJob{gemm_worker_kind, worker_options(workload, ordinal.value_or(gpu.value_or(0)))};
  };
  const WorkerPool pool(job_on, options.pool);
  const bool is_this_card = !options.pool.ray && !options.shard;
  if (is_this_card) cuda::use_device(ordinal.value_or(0));
  const DeviceDescription device =
      is_this_card ? jit::probe_device() : description_of(pool.experiment().device);
  const Space space = gemm_space(workload, device);
  for (std::uint64_t i = 0; i < space.size(); ++i) options.ranking.push_back(space.at(i));
  const bool by_time = options.objectives.front() == Objective{};
  SearchOutcome outcome = run_search(space, pool.runners(), options);
  // A winner among fewer SMs, or by another measure, would slow other callers down.
  if (outcome.finalists.empty() || outcome.stop == StopReason::cancelled || !by_time ||
      options.shard ||
      workload.constraints !=
          Constraints{.group_alignment = workload.constraints.group_alignment}) {
    return outcome;
  }
  const Finalist& winner = outcome.finalists.front();
  const std::filesystem::path file =
      gemm::sm90::save_winner(device.product, workload.problem,
                              {config_from(winner.configuration), 1e3 * winner.estimate.median});
  if (options.show_progress)
    note("select and matmul will use the winner, which is saved in {}", file.string());
  return outcome;
}

}  // namespace tilewise
