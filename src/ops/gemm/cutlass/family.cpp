#include "ops/gemm/cutlass/family.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "ops/gemm/cutlass/emit.hpp"
#include "ops/gemm/cutlass/funnel.hpp"
#include "ops/gemm/cutlass/space.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::cutlass {
namespace {

constexpr std::string_view scheduler_names[] = {"none", "persistent", "stream_k"};

Scheduler scheduler_in(const Table& table, std::size_t row, std::optional<std::size_t> column,
                       const Config& config) {
  if (column && !table.text(row, *column).empty()) {
    return static_cast<Scheduler>(table.keyword(row, *column, scheduler_names));
  }
  if (config.schedule == Schedule::warp_specialized) return Scheduler::none;
  return config.split_k > 1 ? Scheduler::stream_k : Scheduler::persistent;
}

std::string_view scheduler_name(const Kernel& kernel) {
  return scheduler_names[static_cast<std::size_t>(candidate_of(kernel).scheduler())];
}

/// The common counts, with waves of the scheduler's units.
gemm::Estimate as_scheduled(const Estimate& estimate, bool splits_k) {
  const Work& work = estimate.work;
  gemm::Estimate counts = estimate.common;
  counts.clusters = splits_k ? work.units : work.tiles;
  counts.waves = std::ceil(counts.clusters / counts.resident_clusters);
  counts.last_wave_clusters = counts.clusters - (counts.waves - 1) * counts.resident_clusters;
  if (splits_k) counts.steps = work.steps / work.waves;
  return counts;
}

std::string sharing_of_k(const Estimate& estimate) {
  const Work& work = estimate.work;
  if (work.shared_tiles == 0) return "each block sums all of a tile's k";
  return fmt::format("{:.0f} tiles' k is cut into {:.1f} parts each, summed in {:.0f} KiB",
                     work.shared_tiles * estimate.common.cluster_size, work.peers,
                     work.workspace_bytes / 1024);
}

class CutlassFamily final : public Family {
 public:
  explicit CutlassFamily(bool stock_only)
      : Family({.operation = operation(),
                .name = "cutlass",
                .stored_name = "CUTLASS GEMM",
                .columns = "swap_ab,tile_m,tile_n,tile_k,cluster_m,cluster_n,stages,schedule,store,"
                           "scheduler,raster,swizzle,split_k",
                .telltale_column = "scheduler",
                // Chosen on kernels and problems that were both left out of training.
                .learned_share = 0.7,
                .most_picks = 10'000,
                .explained_picks = 48,
                .most_per_compile = 4}),
        stock_only_(stock_only) {}

  std::vector<Kernel> kernels_in(const Table& table) const override {
    const std::optional<std::size_t> column = table.find("scheduler");
    std::vector<Kernel> kernels;
    for (Config config : configs_in(table)) {
      const Scheduler scheduler = scheduler_in(table, kernels.size(), column, config);
      config.persistent = scheduler != Scheduler::none;
      kernels.push_back(kernel_of({config, scheduler == Scheduler::stream_k}));
    }
    return kernels;
  }

  std::vector<ops::Listed> candidates_in(const Table& table) const override {
    std::vector<ops::Listed> rows = Family::candidates_in(table);
    const std::vector<Task> kinds = tasks_of(kinds_in(table));
    for (std::size_t row = 0; row < rows.size(); ++row) {
      rows[row].kind = kinds[row];
      if (const char* reason =
              build_objection(problem_of(kinds[row]), candidate_of(rows[row].kernel))) {
        reject("{}: this is no CUTLASS kernel that Tilewise knows: {}", table.place(row), reason);
      }
    }
    return rows;
  }

  std::vector<ops::Profiled> profiled_in(const Table& table) const override {
    return read_profiler_table(table);
  }

  std::string cells(const Kernel& kernel) const override {
    const Config config = config_of(kernel);
    return fmt::format("{:d},{},{},{},{},{},{},{},{},{},{},{},{}", config.swap_ab, config.tile_m,
                       config.tile_n, config.tile_k, config.cluster_m, config.cluster_n,
                       config.stages, name_of(config.schedule), name_of(config.store),
                       scheduler_name(kernel), name_of(config.raster), config.swizzle,
                       config.split_k);
  }
  std::string printed_columns() const override {
    return fmt::format("{},scheduler", config_columns);
  }
  std::string printed_cells(const Kernel& kernel) const override {
    return fmt::format("{},{}", csv_cells(config_of(kernel)), scheduler_name(kernel));
  }
  std::string describe(const Kernel& kernel) const override {
    return cutlass::describe(candidate_of(kernel));
  }

  const char* refusal(const Task& task, const DeviceDescription& device) const override {
    return cutlass::objection(workload_of(task), device);
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    const char* reason = cutlass::objection(workload_of(task), candidate_of(kernel), device);
    return reason == nullptr && stock_only_ ? library_objection(candidate_of(kernel)) : reason;
  }

  Prediction predict(const Task& task, const Kernel& kernel,
                     const DeviceDescription& device) const override {
    return rate(problem_of(task), candidate_of(kernel), counts_of(task, kernel, device), device)
        .prediction;
  }

  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar familiar) const override {
    const Workload& workload = workload_of(task);
    std::vector<Rated> all = cutlass::shortlist(workload, device, filter(task, familiar));
    if (!all.empty() || familiar != nullptr) return all;
    reject(
        "no CUTLASS tile for {} is a multiple of {} along m and {} along n; one side is a multiple "
        "of 64 and the other of 16, up to 256, so relax the block multiples",
        task.describe(), workload.constraints.block_multiple_m,
        workload.constraints.block_multiple_n);
  }

  std::vector<Rated> scan(const Task& task, const DeviceDescription& device, Familiar familiar,
                          std::size_t count) const override {
    return cutlass::scan(workload_of(task), device, filter(task, familiar), count);
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    return footprint_of(candidate_of(kernel), estimate(workload, candidate_of(kernel), device));
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Estimate counts = counts_of(task, kernel, device);
    return explain_counts(counts.kernel, as_scheduled(counts, config_of(kernel).split_k > 1)) +
           labelled("scheduler",
                    fmt::format("{}; {}", scheduler_name(kernel), sharing_of_k(counts))) +
           labelled("registers",
                    fmt::format("about {} a multiplying thread, {} of them spilled",
                                counts.resources.registers, counts.resources.spilled_registers));
  }

  /// What the selector would consider, and a sample of the million others.
  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const override {
    constexpr double sampled_share = 0.002;
    std::vector<Rated> all = cutlass::shortlist(workload_of(task), device, filter(task, nullptr));
    each_candidate(workload_of(task), device, [&](const Candidate& candidate) {
      if (!random.chance(sampled_share)) return;
      all.push_back({kernel_of(candidate), predict(task, kernel_of(candidate), device)});
    });
    return all;
  }

  Kernel varied(const Kernel& kernel, Random& random) const override {
    Candidate candidate = candidate_of(kernel);
    if (!candidate.config.persistent) return kernel;
    if (random.below(3) == 0) candidate.config.raster = static_cast<Raster>(random.below(2));
    if (random.below(3) == 0) candidate.config.swizzle = random.pick(swizzles);
    return kernel_of(candidate);
  }

  std::string binary(const Task& task, const Kernel& kernel) const override {
    return "gemm_" +
           digest(loadable_kernel(problem_of(task), candidate_of(kernel), "gemm")).substr(0, 16);
  }

  std::vector<ops::Cost> costs() const override {
    return {TILEWISE_CUTLASS_COSTS(TILEWISE_COST_ENTRY)};
  }

  Predictor predictor(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    return [&task, &device, kernel, counts = counts_of(task, kernel, device)](auto values) {
      return cutlass::predict(problem_of(task), candidate_of(kernel), counts, device,
                              ops::costs_from<Costs>(values))
          .total();
    };
  }

 private:
  static Estimate counts_of(const Task& task, const Kernel& kernel,
                            const DeviceDescription& device) {
    return estimate(workload_of(task), candidate_of(kernel), device);
  }

  Filter filter(const Task& task, Familiar familiar) const {
    return [this, familiar, &problem = problem_of(task)](const Candidate& one,
                                                         const Estimate& counts) {
      if (stock_only_ && library_objection(one) != nullptr) return false;
      return familiar == nullptr ||
             familiar->is_familiar(coarse_settings(problem, footprint_of(one, counts)));
    };
  }

  bool stock_only_;
};

}  // namespace

const Family& family() {
  static const CutlassFamily instance(false);
  return instance;
}

const Family& stock_family() {
  static const CutlassFamily instance(true);
  return instance;
}

}  // namespace tilewise::gemm::cutlass
