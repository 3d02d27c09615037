#include <fmt/core.h>

#include <cmath>

#include "base/math.hpp"
#include "ops/attention/model.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::attention {
namespace {

namespace limits = kernel::attention;

constexpr int most_parts = 64;

/// More would not fit in a thread's registers.
std::vector<int> tile_row_counts(std::int64_t head_size) {
  if (head_size == 256) return {8, 16};
  return {8, 16, head_size == 128 ? 24 : 32};
}

/// The cluster and the parts of each split that leaves a block work, and the GPU not too many.
std::vector<std::pair<int, int>> splits_for(const AttentionProblem& problem, std::int64_t blocks,
                                            const DeviceDescription& device) {
  const std::int64_t steps = ceil_div(problem.context, limits::step_keys) + 1;
  std::vector<std::pair<int, int>> all{{1, 1}};
  for (int cluster = 2; cluster <= DeviceDescription::largest_cluster; ++cluster) {
    if (cluster <= steps && blocks * cluster <= 24 * device.sms) all.emplace_back(cluster, 1);
  }
  for (const int cluster : {1, 2, 4, 8}) {
    int last = 1;
    for (const int quarters : {2, 4, 8}) {
      const auto parts = static_cast<int>(
          std::min<std::int64_t>({device.resident_clusters(cluster, 1) * quarters / 4 / blocks,
                                  steps / (4 * cluster), most_parts}));
      if (parts > last && parts * cluster > 4) all.emplace_back(cluster, last = parts);
    }
  }
  return all;
}

class AttentionFamily final : public ops::SmallFamily {
 public:
  AttentionFamily()
      : SmallFamily({.operation = operation(),
                     .name = "attention",
                     .stored_name = "tilewise decode attention",
                     .columns = "tile_rows,warps,stages,cluster,parts",
                     .telltale_column = "tile_rows",
                     .learned_share = 0.8,
                     .corrects_times = true,
                     .is_timed_spaced = true,
                     .costs = {TILEWISE_ATTENTION_COSTS(TILEWISE_COST_ENTRY)}}) {}

  const char* refusal(const ops::Task& task, const DeviceDescription& device) const override {
    return problem_of(task).batch == 0 ? "it is empty"
                                       : attention::refusal(problem_of(task), device);
  }

  const char* objection(const ops::Task& task, const ops::Kernel& kernel,
                        const DeviceDescription& device) const override {
    const auto& [problem, has_workspace] = task.as<Workload>();
    const Config config = Config::of(kernel);
    if (std::ranges::count(tile_row_counts(problem.head_size), config.tile_rows) == 0)
      return "tile_rows must be 8 or 16, or else 32 for heads of 64 and 24 for heads of 128";
    if (config.warps > limits::most_warps) return "a block has at most 8 warps";
    if (config.stages > limits::most_stages) return "a ring has at most 4 stages";
    if (config.cluster > DeviceDescription::largest_cluster)
      return "a cluster has at most 8 blocks";
    if (device.resident_clusters(config.cluster, 1) == 0) return "the GPU holds no such cluster";
    if (config.parts > most_parts) return "there are at most 64 parts";
    if (shared_bytes(problem, config) > device.shared_bytes_for(1))
      return "it doesn't fit in shared memory";
    if (config.parts > 1 && !has_workspace) return "parts need a workspace";
    return workspace_bytes(problem, config) > most_workspace_bytes
               ? "the parts don't fit in the workspace"
               : nullptr;
  }

  std::vector<ops::Kernel> space(const ops::Task& task,
                                 const DeviceDescription& device) const override {
    const AttentionProblem& problem = problem_of(task);
    const std::int64_t steps = ceil_div(problem.context, limits::step_keys);
    std::vector<ops::Kernel> all;
    for (const int tile_rows : tile_row_counts(problem.head_size)) {
      if (tile_rows > 8 && std::min(tile_rows - 8, 16) >= rows_of(problem)) break;
      const std::int64_t blocks =
          problem.batch * problem.kv_heads * ceil_div(rows_of(problem), tile_rows);
      for (const auto& [cluster, parts] : splits_for(problem, blocks, device)) {
        for (const int warps : {2, 4, 8}) {
          const auto deepest = std::clamp<std::int64_t>(ceil_div(steps, warps * cluster * parts), 1,
                                                        limits::most_stages);
          for (int stages = 1; stages <= deepest; ++stages)
            all.push_back(Config{tile_rows, warps, stages, cluster, parts}.kernel());
        }
      }
    }
    return all;
  }

  ops::Prediction predict(const ops::Task& task, const ops::Kernel& kernel,
                          const DeviceDescription& device, ops::CostValues costs) const override {
    return attention::predict({problem_of(task), Config::of(kernel), device},
                              ops::costs_from<Costs>(costs));
  }

  std::vector<double> features(const ops::Task& task, const ops::Kernel& kernel,
                               const DeviceDescription& device) const override {
    return features_of({problem_of(task), Config::of(kernel), device});
  }

  std::string describe(const ops::Kernel& kernel) const override {
    const auto [tile_rows, warps, stages, cluster, parts] = Config::of(kernel);
    return fmt::format("{} rows, {} warps, {} stage{}{}{}", tile_rows, warps, stages,
                       stages > 1 ? "s" : "",
                       cluster > 1 ? fmt::format(", cluster {}", cluster) : "",
                       parts > 1 ? fmt::format(", {} parts", parts) : "");
  }

  bool is_variant(const ops::Kernel& a, const ops::Kernel& b) const override {
    return Config::of(a).splits() == Config::of(b).splits();
  }

  std::string explain(const ops::Task& task, const ops::Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Estimate counts(problem_of(task), Config::of(kernel), device);
    const double megabytes = 1e-6 * cache_bytes(counts.problem);
    return ops::labelled("occupancy",
                         fmt::format("{} KiB of shared memory a block, up to {} blocks an SM",
                                     shared_bytes(counts.problem, counts.config) / 1024,
                                     counts.blocks_per_sm)) +
           ops::labelled("waves", fmt::format("{} blocks in {:.2f}, with up to {} steps a warp",
                                              counts.blocks, counts.blocks / counts.resident_blocks,
                                              counts.warp_steps)) +
           ops::labelled("waste", fmt::format("{:.0f}% of a tile's rows",
                                              100 - 100 * counts.rows / counts.config.tile_rows)) +
           ops::labelled("traffic", fmt::format("{:.3g} MB from DRAM, {:.3g} MB from L2", megabytes,
                                                megabytes * counts.row_tiles));
  }

  std::string binary(const ops::Task& task, const ops::Kernel& kernel) const override {
    const auto [type, head_size, tile_rows] = spec_of(problem_of(task), Config::of(kernel));
    return fmt::format("tilewise_attention_{}_{}x{}", gemm::name_of(type), tile_rows, head_size);
  }

  std::vector<ops::Job> binaries() const override {
    std::vector<ops::Job> all;
    for (const DType dtype : {DType::bf16, DType::f16}) {
      for (const int head_size : {64, 128, 256}) {
        for (const int rows : tile_row_counts(head_size))
          all.push_back(
              {task_of({{.head_size = head_size, .dtype = dtype}}), Config{rows}.kernel()});
      }
    }
    return all;
  }

  std::string source(const ops::Job& job) const override {
    const auto [type, head_size, tile_rows] = spec_of(problem_of(job.task), Config::of(job.kernel));
    return fmt::format(R"(#include "attention/params.cuh"
namespace tilewise::kernel::attention {{
constexpr Spec spec{{.type = DType::{}, .head_size = {}, .tile_rows = {}}};
}}
#include "attention/kernel.cuh"
using namespace tilewise::kernel::attention;
extern "C" __global__ __launch_bounds__(most_warps * 32, spec.register_occupancy())
void {}(const __grid_constant__ Params params) {{
  run(params);
}}
extern "C" __global__ void tilewise_merge_parts(const __grid_constant__ Params params) {{
  merge_parts(params);
}}
)",
                       gemm::name_of(type), head_size, tile_rows, binary(job.task, job.kernel));
  }
};

}  // namespace

const ops::SmallFamily& family() {
  static const AttentionFamily instance;
  return instance;
}

}  // namespace tilewise::attention
