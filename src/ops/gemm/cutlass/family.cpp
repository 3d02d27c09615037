#include "base/error.hpp"
#include "base/hash.hpp"
#include "ops/gemm/cutlass/emit.hpp"
#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/cutlass/space.hpp"
#include "ops/gemm/cutlass/toolchain.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::cutlass {
namespace {

std::string_view scheduler_name(const Kernel& kernel) {
  if (candidate_of(kernel).stream_k) return "stream_k";
  return config_of(kernel).persistent ? "persistent" : "none";
}

/// The common counts, with waves of the scheduler's units.
Estimate as_scheduled(const Work& work) {
  const bool splits_k = work.kernel.config.split_k > 1;
  Estimate counts = work.estimate;
  counts.deal(static_cast<std::int64_t>(splits_k ? work.units : work.tiles));
  if (splits_k) counts.steps = work.steps / work.turns;
  return counts;
}

std::string sharing_of_k(const Work& work) {
  if (work.shared_tiles == 0) return "each block sums all of a tile's k";
  return fmt::format("{:.0f} tiles' k is cut into {:.1f} parts each, summed in {:.0f} KiB",
                     work.shared_tiles * work.estimate.cluster_size, work.peers,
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
                .most_per_compile = 4,
                // nvcc takes about 1.5 GiB, and as much again for each kernel of a file.
                .compile_bytes = 5 * 0x1.8p30,
                .costs = {TILEWISE_CUTLASS_COSTS(TILEWISE_COST_ENTRY)}}),
        stock_only_(stock_only) {}

  std::vector<Kernel> kernels_in(const Table& table) const override {
    constexpr std::string_view schedulers[] = {"none", "persistent", "stream_k"};
    const std::optional<std::size_t> column = table.find("scheduler");
    std::vector<Kernel> kernels;
    for (Config config : configs_in(table)) {
      std::string_view scheduler = config.split_k > 1 ? "stream_k" : "persistent";
      if (config.schedule == Schedule::warp_specialized) scheduler = "none";
      if (column && !table.text(kernels.size(), *column).empty())
        scheduler = schedulers[table.keyword(kernels.size(), *column, schedulers)];
      config.persistent = scheduler != "none";
      kernels.push_back(kernel_of({config, scheduler == "stream_k"}));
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
    return cutlass::refusal(workload_of(task), device);
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    const char* reason = cutlass::objection(workload_of(task), candidate_of(kernel), device);
    return reason == nullptr && stock_only_ ? library_objection(candidate_of(kernel)) : reason;
  }

  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues costs) const override {
    const Work work = work_of(workload_of(task), candidate_of(kernel), device);
    return cutlass::predict(problem_of(task), work, device, ops::costs_from<Costs>(costs));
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
    const Filter admits = filter(task, familiar);
    std::vector<Rated> best;
    each_candidate(workload_of(task), device, [&](const Candidate& candidate) {
      const Work work = work_of(workload_of(task), candidate, device);
      const Rated one{kernel_of(candidate), cutlass::predict(problem_of(task), work, device)};
      if (best.size() >= count && one.microseconds >= best[count - 1].microseconds) return;
      if (!admits(candidate, work)) return;
      best.push_back(one);
      if (best.size() == count || best.size() == 2 * count) keep_fastest(best, count);
    });
    keep_fastest(best, count);
    return best;
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    return work_of(workload, candidate_of(kernel), device);
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Work work = work_of(workload_of(task), candidate_of(kernel), device);
    return explain_counts(work.kernel, as_scheduled(work)) +
           labelled("scheduler",
                    fmt::format("{}; {}", scheduler_name(kernel), sharing_of_k(work))) +
           labelled("registers", fmt::format("about {} a multiplying thread, {} of them spilled",
                                             work.resources.registers, work.spilled_registers));
  }

  /// What the selector would consider, and a sample of the million others.
  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const override {
    constexpr double sampled_share = 0.002;
    std::vector<Rated> all = cutlass::shortlist(workload_of(task), device, filter(task, nullptr));
    each_candidate(workload_of(task), device, [&](const Candidate& candidate) {
      if (random.chance(sampled_share)) all.push_back(rate(task, kernel_of(candidate), device));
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

  std::unique_ptr<ops::Backend> backend() const override { return make_backend(*this); }

  std::string binary(const Task& task, const Kernel& kernel) const override {
    return "gemm_" +
           digest(loadable_kernel(problem_of(task), candidate_of(kernel), "gemm")).substr(0, 16);
  }

 private:
  Filter filter(const Task& task, Familiar familiar) const {
    return [this, familiar, &problem = problem_of(task)](const Candidate& one, const Work& work) {
      if (stock_only_ && library_objection(one) != nullptr) return false;
      return familiar == nullptr || familiar->is_familiar(coarse_settings(problem, work));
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
