#include "ops/attention/model.hpp"

#include <cmath>

#include "base/math.hpp"

namespace tilewise::attention {
namespace {

using kernel::warp_size;
using kernel::attention::most_warps;
using kernel::attention::step_keys;

template <typename Number>
double lg(Number value) {
  return std::log2(static_cast<double>(value));
}

/// Of so many blocks that run at once.
ops::Bounds bounds_of_wave(const Estimate& counts, const Costs& costs, double blocks) {
  const Rates& rates = counts.device.rates;
  const double cycle = 1e-3 / rates.clock_ghz;
  const double depths = counts.spec.head_size / 16.0;
  const double instructions =
      costs.step_instructions + depths * costs.depth_instructions +
      counts.spec.tile_rows / 8.0 * (costs.strip_instructions + depths * costs.cell_instructions);
  const double lone_step = cycle * instructions * costs.lone_cycles;
  const double round_trip = 1e-3 * rates.dram_latency_ns * costs.ring_latencies + lone_step;
  const double sm_steps = std::ceil(blocks / counts.usable_sms) * counts.block_steps;
  const double bytes = blocks * counts.block_steps * counts.spec.stage_bytes();
  const double refills = std::max(counts.warp_steps / counts.config.stages - 1, 0.0);
  return {.tensor = cycle * sm_steps * instructions / 4,
          .feed = cycle * sm_steps * counts.spec.stage_bytes() / costs.feed_bytes_per_cycle,
          .latency = ops::soft_max(counts.warp_steps * lone_step, refills * round_trip,
                                   costs.overlap_loss),
          .l2 = 1e-3 * bytes / (rates.l2_gb_per_s * costs.l2_share),
          .dram = 1e-3 * bytes * std::lerp(1 / counts.row_tiles, 1.0, costs.reread_share) /
                  (rates.dram_gb_per_s * costs.dram_share)};
}

}  // namespace

Estimate::Estimate(const AttentionProblem& problem, const Config& config,
                   const DeviceDescription& device)
    : problem(problem),
      config(config),
      device(device),
      row_tiles(static_cast<double>(ceil_div(rows_of(problem), config.tile_rows))),
      rows(static_cast<double>(std::min<std::int64_t>(rows_of(problem), config.tile_rows))),
      blocks(static_cast<double>(problem.batch * problem.kv_heads) * row_tiles * config.splits()),
      blocks_per_sm(ops::blocks_per_sm(device, config.warps * warp_size,
                                       shared_bytes(problem, config),
                                       spec.register_occupancy() * most_warps * warp_size)),
      usable_sms(device.resident_clusters(config.cluster, blocks_per_sm) * config.cluster /
                 (blocks_per_sm > 1 ? 2.0 : 1.0)),
      resident_blocks(std::floor(usable_sms * blocks_per_sm / config.cluster) * config.cluster),
      block_steps(static_cast<double>(ceil_div(problem.context, step_keys) + 1) / config.splits()),
      warp_steps(std::ceil(block_steps / config.warps)),
      passes(std::ceil((rows + 2 * static_cast<double>(problem.tokens)) * spec.head_size / 8 /
                       (config.warps * warp_size))),
      merges(std::ceil(rows * spec.row_items() / (config.warps * warp_size))) {}

ops::Prediction predict(const Estimate& counts, const Costs& costs) {
  const Config& config = counts.config;
  const double loss = costs.overlap_loss;
  const double merging = 1e-3 / counts.device.rates.clock_ghz * counts.merges *
                         (costs.merge_cycles + config.warps * costs.merge_warp_cycles);
  const double in_cluster =
      config.cluster > 1 ? costs.cluster_us + config.cluster * costs.cluster_block_us : 0;
  const double preparing = counts.passes * costs.pass_us;

  ops::Prediction prediction;
  const auto add_waves = [&](double count, double blocks, double ends) {
    ops::Bounds wave = bounds_of_wave(counts, costs, blocks);
    // While a block starts and ends, the others keep the memory busy.
    wave.latency += ends;
    const double sm =
        ops::soft_max(ops::soft_max(wave.tensor, wave.feed, loss), wave.latency, loss);
    prediction.main_loop +=
        count * ops::soft_max(sm, ops::soft_max(wave.l2, wave.dram, loss), loss);
    prediction.bounds.add(count, wave);
  };
  const double later = std::ceil(counts.blocks / counts.resident_blocks) - 1;
  const double ends = later > 0 ? costs.turnover_us + preparing + merging + in_cluster : 0;
  if (later > 0) add_waves(later, counts.resident_blocks, ends);
  add_waves(1, counts.blocks - later * counts.resident_blocks, 0);

  // A launch's prologue runs beside the launch before it only if there is room for both.
  const double crowding = std::clamp(2 * counts.blocks / counts.resident_blocks - 1, 0.0, 1.0);
  prediction.start = costs.start_us + preparing + crowding * costs.crowded_us +
                     1e-3 * costs.block_start_ns * std::min(counts.blocks, counts.resident_blocks);
  prediction.reduction =
      merging + in_cluster + (config.parts > 1 ? costs.parts_us + config.parts * costs.part_us : 0);
  return prediction;
}

std::vector<double> features_of(const Estimate& counts) {
  const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = counts.problem;
  const auto& [tile_rows, warps, stages, cluster, parts] = counts.config;
  const Rates& rates = counts.device.rates;
  const double dram_us = 1e-3 * cache_bytes(counts.problem) / rates.dram_gb_per_s;
  const double floor_us = dram_us + 2 * rates.launch_us;
  const double sm_blocks = std::ceil(counts.blocks / counts.usable_sms);
  const double waves = counts.blocks / counts.resident_blocks;
  const double running = std::min(counts.blocks, counts.resident_blocks);
  const double in_flight =
      running * warps * std::min<double>(stages, counts.warp_steps) * counts.spec.stage_bytes();
  const double feed_us =
      1e-3 * sm_blocks * counts.block_steps * counts.spec.stage_bytes() / 64 / rates.clock_ghz;
  const double latency_us =
      1e-3 * rates.dram_latency_ns * std::ceil(waves) * std::ceil(counts.warp_steps / stages);
  // clang-format off
  return {lg(batch), lg(context + 1), lg(kv_heads), lg(rows_of(counts.problem)), lg(head_size),
          lg(tokens),
          lg(tile_rows), lg(warps), lg(stages), lg(cluster), lg(parts),
          lg(floor_us), lg(counts.row_tiles), lg(counts.blocks_per_sm), lg(sm_blocks),
          counts.blocks / (sm_blocks * counts.device.sms), lg(waves), waves - std::ceil(waves) + 1,
          lg(running * warps / counts.device.sms), lg(counts.warp_steps),
          counts.block_steps / (warps * counts.warp_steps),
          lg(in_flight / (rates.dram_gb_per_s * rates.dram_latency_ns)),
          lg(feed_us / floor_us), lg(latency_us / floor_us), lg(counts.passes), lg(counts.merges)};
  // clang-format on
}

}  // namespace tilewise::attention
