#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "base/math.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"
#include "ops/norm/costs.hpp"
#include "ops/norm/norm.hpp"

namespace tilewise::norm {
namespace {

using kernel::warp_size;
using kernel::norm::most_threads;

constexpr int unit_counts[] = {1, 2, 4};

kernel::norm::Spec spec_of(const Workload& workload, const Config& config) {
  return {workload.problem.dtype, config.units, workload.problem.centred, workload.quantizes};
}

/// What a kernel makes the hardware do.
struct Estimate {
  const NormProblem& problem;
  const Config config;
  const DeviceDescription& device;

  const double blocks = static_cast<double>(ceil_div(problem.rows, config.block_rows));
  const int blocks_per_sm = ops::blocks_per_sm(
      device, config.threads(), 0, spec_of({problem}, config).register_occupancy() * most_threads);
  const double sm_blocks = std::ceil(blocks / device.sms);
  const double waves = std::max(1.0, sm_blocks / blocks_per_sm);
  const double sm_bytes = sm_blocks * moved_bytes(problem) / blocks;
  const double lane_fill =
      static_cast<double>(problem.width) / (8.0 * config.units * config.row_threads);
  const double dram_us = 1e-3 * moved_bytes(problem) / device.rates.dram_gb_per_s;
};

ops::Prediction predict_with(const Estimate& estimate, const Costs& costs) {
  const auto& [problem, config, device, blocks, blocks_per_sm, sm_blocks, waves, sm_bytes,
               lane_fill, dram_us] = estimate;
  const double cycle = 1e-3 / device.rates.clock_ghz;
  const double rounds = problem.centred ? 2 : 1;
  const double work = config.units * (1 + (rounds - 1) / 2 + (problem.residual ? 0.5 : 0));
  const bool spans_warps = config.row_threads > warp_size;
  const double summing = spans_warps ? 10 * costs.shuffle_cycles + costs.barrier_cycles
                                     : std::log2(config.row_threads) * costs.shuffle_cycles;
  const double lone_block = 1e-3 * device.rates.dram_latency_ns * costs.load_latencies +
                            cycle * (work * costs.unit_cycles + rounds * summing);
  const double instructions = costs.warp_instructions + work * lane_fill * costs.unit_instructions +
                              rounds * (spans_warps ? 2 : 1) * costs.round_instructions;
  // What stays in L2 is not waited for.
  const double written = moved_bytes(problem) / 2;
  const double absorbed = costs.absorbed_share * static_cast<double>(device.l2_bytes);

  ops::Prediction prediction{.start = costs.start_us + lone_block};
  ops::Bounds& bounds = prediction.bounds;
  bounds.feed = cycle * ops::soft_max(sm_bytes / costs.feed_bytes_per_cycle,
                                      sm_blocks * config.threads() / warp_size * instructions / 4,
                                      costs.overlap_loss);
  bounds.latency = std::max((waves - 1) * lone_block, 1e-3 * blocks * costs.block_start_ns);
  bounds.dram = dram_us / costs.dram_share * (1 + written / (written + absorbed)) / 2;
  prediction.main_loop =
      ops::soft_max(ops::soft_max(bounds.feed, bounds.latency, costs.overlap_loss), bounds.dram,
                    costs.overlap_loss);
  return prediction;
}

class NormFamily final : public ops::SmallFamily {
 public:
  NormFamily()
      : SmallFamily({.operation = operation(),
                     .name = "norm",
                     .stored_name = "tilewise norm",
                     .columns = "units,row_threads,block_rows",
                     .telltale_column = "row_threads",
                     .costs = {TILEWISE_NORM_COSTS(TILEWISE_COST_ENTRY)}}) {}

  const char* refusal(const ops::Task& task, const DeviceDescription& device) const override {
    return problem_of(task).rows == 0 ? "it is empty" : norm::refusal(problem_of(task), device);
  }

  const char* objection(const ops::Task& task, const ops::Kernel& kernel,
                        const DeviceDescription& /*device*/) const override {
    const auto [units, row_threads, block_rows] = Config::of(kernel);
    const std::int64_t threads = std::int64_t{row_threads} * block_rows;
    if (std::ranges::count(unit_counts, units) == 0) return "units must be 1, 2 or 4";
    if (threads > most_threads || threads % warp_size != 0)
      return "a block must have whole warps, and at most 512 threads";
    if (row_threads % warp_size != 0 && warp_size % row_threads != 0)
      return "row_threads must divide a warp, or be whole warps";
    return 8 * units * row_threads < problem_of(task).width ? "a row doesn't fit" : nullptr;
  }

  std::vector<ops::Kernel> space(const ops::Task& task,
                                 const DeviceDescription& /*device*/) const override {
    const NormProblem& problem = problem_of(task);
    std::vector<ops::Kernel> all;
    for (const int units : unit_counts) {
      const auto least = static_cast<unsigned>(ceil_div(problem.width, 8 * units));
      const auto threads =
          static_cast<int>(least > warp_size ? round_up(least, warp_size) : std::bit_ceil(least));
      for (int rows = 1; rows * threads <= most_threads; rows *= 2) {
        if (rows < 2 * problem.rows || rows * threads == warp_size)
          all.push_back(Config{units, threads, rows}.kernel());
      }
    }
    return all;
  }

  ops::Prediction predict(const ops::Task& task, const ops::Kernel& kernel,
                          const DeviceDescription& device, ops::CostValues costs) const override {
    return predict_with({problem_of(task), Config::of(kernel), device},
                        ops::costs_from<Costs>(costs));
  }

  std::vector<double> features(const ops::Task& task, const ops::Kernel& kernel,
                               const DeviceDescription& device) const override {
    const NormProblem& problem = problem_of(task);
    const Estimate counts{problem, Config::of(kernel), device};
    const auto lg = [](auto value) { return std::log2(static_cast<double>(value)); };
    return {lg(problem.rows), lg(problem.width), 1.0 * problem.centred, 1.0 * problem.residual,
            lg(kernel[0]),    lg(kernel[1]),     lg(kernel[2]),         lg(counts.blocks),
            lg(counts.waves), counts.lane_fill,  lg(counts.sm_bytes),   lg(counts.dram_us)};
  }

  std::string describe(const ops::Kernel& kernel) const override {
    const auto [units, row_threads, block_rows] = Config::of(kernel);
    return fmt::format("{} elements a thread, blocks of {}x{}", 8 * units, block_rows, row_threads);
  }

  std::string explain(const ops::Task& task, const ops::Kernel& kernel,
                      const DeviceDescription& device) const override {
    const Estimate counts{problem_of(task), Config::of(kernel), device};
    return ops::labelled("occupancy", fmt::format("{} threads a block, up to {} blocks an SM",
                                                  counts.config.threads(), counts.blocks_per_sm)) +
           ops::labelled("waves", fmt::format("{} blocks in {:.2f}", counts.blocks, counts.waves)) +
           ops::labelled("waste",
                         fmt::format("{:.0f}% of the lanes", 100 - 100 * counts.lane_fill)) +
           ops::labelled("traffic", fmt::format("{:.3g} MB", 1e-6 * moved_bytes(counts.problem)));
  }

  std::string binary(const ops::Task& task, const ops::Kernel& kernel) const override {
    const auto [type, units, centred, quantizes] = spec_of(task.as<Workload>(), Config::of(kernel));
    return fmt::format("tilewise_{}_norm_{}_{}{}", centred ? "layer" : "rms", gemm::name_of(type),
                       8 * units, quantizes ? "_fp8" : "");
  }

  std::vector<ops::Job> binaries() const override {
    std::vector<ops::Job> all;
    for (const DType dtype : {DType::bf16, DType::f16}) {
      for (const bool centred : {false, true}) {
        const NormProblem problem{.dtype = dtype, .centred = centred};
        for (const int units : unit_counts) {
          for (const bool quantizes : {false, true})
            all.push_back({task_of({problem, quantizes}), Config{units}.kernel()});
        }
      }
    }
    return all;
  }

  std::string source(const ops::Job& job) const override {
    const auto [type, units, centred, quantizes] =
        spec_of(job.task.as<Workload>(), Config::of(job.kernel));
    return fmt::format(R"(#include "norm/params.cuh"
namespace tilewise::kernel::norm {{
constexpr Spec spec{{.type = DType::{}, .units = {}, .centred = {}, .quantizes = {}}};
}}
#include "norm/kernel.cuh"
using namespace tilewise::kernel::norm;
extern "C" __global__ __launch_bounds__(most_threads, spec.register_occupancy())
void {}(const __grid_constant__ Params params) {{
  run(params);
}}
)",
                       gemm::name_of(type), units, centred, quantizes,
                       binary(job.task, job.kernel));
  }
};

}  // namespace

const ops::SmallFamily& family() {
  static const NormFamily instance;
  return instance;
}

}  // namespace tilewise::norm
