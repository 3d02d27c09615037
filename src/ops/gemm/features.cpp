#include "ops/gemm/features.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/avx2.hpp"
#include "base/math.hpp"
#include "gemm/spec.cuh"

namespace tilewise::gemm {
namespace {

// Each `emit_*` calls `emit(name, value)` for the same names in the same order, whatever its input.
// Sizes and ratios are logarithms, which suits the network and is all one to the trees.

using ranking::FeatureSet;

constexpr std::size_t most_features = 136;

float lg(double value) { return std::log2(static_cast<float>(std::max(value, 1e-6))); }

/// How much of a 128-byte line's alignment rows of this length have: 0 to 7.
int alignment_of(std::int64_t bytes) {
  return std::countr_zero(static_cast<std::uint64_t>(bytes) | 128U);
}

int octave(int value) {
  return std::min(15, static_cast<int>(std::bit_width(static_cast<unsigned>(value))));
}

template <typename Emit>
void emit_structure(const Problem& problem, const Footprint& input, Emit& emit) {
  const Config& config = input.kernel.config;
  emit("m", lg(problem.m));
  emit("n", lg(problem.n));
  emit("k", lg(problem.k));
  emit("batch", lg(problem.batch));
  emit("input_bytes", lg(multiplied_bytes(problem)));
  emit("output_bytes", lg(kernel::size_of(output_type(problem))));
  emit("a_is_col", problem.a_layout == Layout::col);
  emit("b_is_row", problem.b_layout == Layout::row);
  emit("bias", problem.epilogue.bias);
  emit("activation", activation_of(problem).is_costly());
  emit("residual", problem.epilogue.residual);
  emit("block_scales", has_block_scales(problem));
  emit("fast_accumulation", problem.fast_accumulation);
  emit("grouped", problem.grouping != Grouping::none);
  emit("swap_ab", config.swap_ab);
  emit("tile_m", lg(config.tile_m));
  emit("tile_n", lg(config.tile_n));
  emit("tile_k", lg(config.tile_k));
  emit("stages", lg(config.stages));
  emit("pingpong", config.schedule == Schedule::pingpong);
  emit("cooperative", config.schedule == Schedule::cooperative);
  emit("portable", config.schedule == Schedule::portable);
  emit("cluster_m", lg(config.cluster_m));
  emit("cluster_n", lg(config.cluster_n));
  emit("split_k", lg(config.split_k));
  emit("persistent", config.persistent);
  emit("stream_k", input.stream_k);
  emit("direct_store", config.store == StoreMethod::direct);
  emit("raster_n", config.raster == Raster::n);
  emit("swizzle", lg(config.swizzle));
}

/// Quantities that several features share. Rates are per microsecond.
struct FeatureBasis {
  const Problem& problem;
  const DeviceDescription& device;
  const Footprint& input;
  const Config& config = input.kernel.config;
  const Estimate& counts = input.estimate;

  double element = multiplied_bytes(problem);
  double cycles = 1e3 * device.rates.clock_ghz;
  double operations_rate = 2e6 * device.rates.tensor_tflops / element;
  double dram_rate = 1e3 * device.rates.dram_gb_per_s;
  double l2_rate = 1e3 * device.rates.l2_gb_per_s;
  double l2_size = static_cast<double>(device.l2_bytes);

  double row_bytes = counts.rows.depth_bytes * static_cast<double>(counts.rows.extent);
  double column_bytes = counts.columns.depth_bytes * static_cast<double>(counts.columns.extent);
  double other_weights =
      problem.grouping == Grouping::contiguous
          ? input_format(problem, true).bytes((problem.batch - 1) * problem.n * problem.k)
          : 0;
  double input_bytes = has_open_groups(problem)
                           ? gemm::input_bytes(problem)
                           : counts.matrices * (row_bytes + column_bytes) + other_weights;
  double math_us =
      (has_open_groups(problem)
           ? operations(problem)
           : 2 * counts.matrices * static_cast<double>(counts.rows.extent * problem.k) *
                 static_cast<double>(counts.columns.extent)) /
      (operations_rate * input.parts);
  double result_bytes =
      input.parts == 1
          ? counts.written_bytes
          : output_format(problem).bytes(problem.batch * problem.m * output_n(problem));
  double memory_us = (input_bytes + result_bytes) / dram_rate;
  /// No kernel does much better. Every time is given as a share of it.
  double floor_us = std::max(math_us, memory_us) + 2 * device.rates.launch_us;

  double sums = static_cast<double>(config.tile_m) * config.tile_n;
  double step_bytes = element * config.tile_k;
  double stage_bytes = step_bytes * (config.tile_m + config.tile_n);
  /// The clusters' worth of work that is dealt out, and how many run at once.
  double units = input.stream_k ? input.tiles * input.peers : input.tiles;
  double running = std::min<double>(units, counts.resident_clusters);
  /// The blocks that share the busiest SM, and the steps that it takes for all of them.
  double sharing = std::ceil(running / std::max(counts.spread_clusters, 1));
  double sm_steps = sharing > 1 ? std::ceil(units / counts.spread_clusters) * counts.steps
                                : input.steps;
};

template <typename Emit>
void emit_resources(const FeatureBasis& b, Emit& emit) {
  const KernelTraits& traits = b.input.kernel;
  emit("floor", lg(b.floor_us));
  emit("intensity", lg(b.math_us / b.memory_us));
  emit("output_share", lg(b.counts.written_bytes / (b.input_bytes + b.counts.written_bytes + 1)));
  emit("sums_per_thread", b.sums / (128.0 * traits.consumers));
  emit("spilled_registers", lg(1 + b.input.spilled_registers));
  emit("consumers", traits.consumers);
  emit("overlaps_store", traits.overlaps_store);
  emit("promotes", traits.promotes);
  emit("reduces_in_ring", traits.reduces_in_ring);
  emit("shared_share", static_cast<double>(traits.shared_bytes) / b.device.shared_bytes_per_sm);
  emit("blocks_per_sm", b.counts.blocks_per_sm);
  emit("cluster_size", lg(b.counts.cluster_size));
  emit("step_bytes", lg(b.step_bytes));
  emit("stage_bytes", lg(b.stage_bytes));
  emit("ring_depth", lg(b.step_bytes * (b.config.stages - 1)));
  emit("tile_n_alignment", alignment_of(b.config.tile_n));
}

template <typename Emit>
void emit_waves(const FeatureBasis& b, Emit& emit) {
  const Estimate& counts = b.counts;
  const auto filled = [](const Side& side, int unit) {
    return lg(static_cast<double>(side.extent) / static_cast<double>(round_up(side.extent, unit)));
  };
  const double waves = b.units / counts.resident_clusters;
  const double steps_per_turn = b.input.steps / b.input.turns;
  emit("rows", lg(counts.rows.extent));
  emit("columns", lg(counts.columns.extent));
  emit("row_teams", lg(counts.rows.teams));
  emit("column_teams", lg(counts.columns.teams));
  emit("row_tile_fill", filled(counts.rows, b.config.tile_m));
  emit("column_tile_fill", filled(counts.columns, b.config.tile_n));
  emit("row_team_fill", filled(counts.rows, counts.rows.team_extent));
  emit("column_team_fill", filled(counts.columns, counts.columns.team_extent));
  emit("depth_fill", lg(counts.real_slabs / (counts.real_slabs + counts.empty_slabs)));
  emit("band_fill", lg(counts.clusters / b.input.tiles));
  emit("waves", lg(waves));
  emit("turns", lg(b.input.turns));
  emit("last_wave_fill", waves - std::ceil(waves) + 1);
  emit("busy_sms", std::min(1.0, b.running * counts.cluster_size / b.device.sms));
  emit("sharing", b.sharing);
  emit("peers", lg(b.input.peers));
  emit("steps", lg(steps_per_turn));
  emit("steps_per_stage", lg(steps_per_turn / b.config.stages));
}

template <typename Emit>
void emit_alignment(const FeatureBasis& b, Emit& emit) {
  const Problem& problem = b.problem;
  const bool a_across = problem.a_layout == Layout::col;
  const bool b_across = problem.b_layout == Layout::row;
  const auto straddle = [](const Side& side) {
    return static_cast<int>(side.straddles_lines) + static_cast<int>(side.straddles_sectors);
  };
  emit("rows_transposed", b.config.swap_ab ? b_across : a_across);
  emit("columns_transposed", b.config.swap_ab ? a_across : b_across);
  emit("row_straddle", straddle(b.counts.rows));
  emit("column_straddle", straddle(b.counts.columns));
  emit("output_alignment", alignment_of(output_n(problem) * kernel::size_of(output_type(problem))));
}

/// Returns the time that DRAM would take if L2 kept half its size from one wave to the next.
template <typename Emit>
double emit_reuse(const FeatureBasis& b, Emit& emit) {
  const bool down = b.config.raster == Raster::m;
  const auto along = static_cast<double>((down ? b.counts.rows : b.counts.columns).teams);
  const auto across = static_cast<double>((down ? b.counts.columns : b.counts.rows).teams);
  const double along_bytes = down ? b.row_bytes : b.column_bytes;
  const double across_bytes = down ? b.column_bytes : b.row_bytes;
  const double wave = std::min(b.running, along * across);
  const double width = std::min(across, std::max<double>(b.input.band, wave / along));
  const double wave_bytes =
      along_bytes * std::min(1.0, wave / width / along) + across_bytes * width / across;
  const double waves = std::max(1.0, b.counts.clusters / wave);
  const double band_bytes = along_bytes + across_bytes * width / across;
  const double missed = std::clamp(2 * band_bytes / b.l2_size - 0.5, 0.0, 1.0);
  const double unshared = std::max(b.input_bytes, waves * wave_bytes);
  const double read = b.input_bytes + missed * (unshared - b.input_bytes);
  emit("band", lg(b.input.band));
  emit("along_over_l2", lg(along_bytes / b.l2_size));
  emit("across_over_l2", lg(across_bytes / b.l2_size));
  emit("wave_over_l2", lg(wave_bytes / b.l2_size));
  emit("rereads_without_l2", lg(unshared / b.input_bytes));
  return (read + b.counts.written_bytes) / b.dram_rate;
}

/// What each resource would take alone, at its nominal rate.
template <typename Emit>
void emit_times(const FeatureBasis& b, double dram, Emit& emit) {
  const Config& config = b.config;
  const Estimate& counts = b.counts;
  const double sm_cycles = b.sm_steps / b.cycles;
  const double tensor = b.sm_steps * 2 * b.sums * config.tile_k * b.device.sms / b.operations_rate;
  const double shared = sm_cycles * b.step_bytes * config.tile_m / 64 * (64 + config.tile_n) / 128;
  const double real_lines = counts.rows.block_lines + counts.columns.block_lines;
  const double feed = sm_cycles * b.step_bytes * real_lines / 64;
  const double l2 = counts.l2_read_bytes / b.l2_rate;
  const double latency =
      1e-3 * b.device.rates.dram_latency_ns * b.input.steps / std::max(config.stages - 1, 1);
  const double store = b.sums * kernel::size_of(output_type(b.problem)) / 32 / b.cycles;
  const double stores = b.input.kernel.overlaps_store ? store : store * b.input.turns;
  const double reduction = b.input.reduction_bytes / b.l2_rate;
  const double sm_bound = std::max({tensor, shared, feed, latency});
  const double bound = std::max({sm_bound, l2, dram});
  const auto emit_time = [&](const char* name, double us) {
    emit(name, lg(us / b.floor_us + 1.0 / 64));
  };
  emit_time("tensor_time", tensor);
  emit_time("shared_time", shared);
  emit_time("feed_time", feed);
  emit_time("padded_feed_time", sm_cycles * b.stage_bytes / 64);
  emit_time("step_time", sm_cycles * 128);
  emit_time("l2_time", l2);
  emit_time("delivery_time", counts.delivered_bytes / b.l2_rate);
  emit_time("dram_time", dram);
  emit_time("latency_time", latency);
  emit_time("first_stage_time", b.stage_bytes / 64 / b.cycles);
  emit_time("last_store_time", store);
  emit_time("store_time", stores);
  emit_time("reduction_time", reduction);
  emit_time("peer_time", (b.input.peers - 1) * store);
  emit_time("sm_time", sm_bound + stores);
  emit_time("total_time", bound + stores + reduction + 2 * b.device.rates.launch_us);
  emit("tensor_share", tensor / bound);
  emit("latency_share", latency / bound);
  emit("feed_share", feed / bound);
  emit("l2_share", l2 / bound);
  emit("in_flight", lg(b.running * counts.cluster_size * b.step_bytes * real_lines *
                       std::min<double>(config.stages, b.input.steps) /
                       (b.dram_rate * 1e-3 * b.device.rates.dram_latency_ns)));
}

/// What decides problems that are too small, too thin or too ragged to fill a tile.
template <typename Emit>
void emit_oddness(const FeatureBasis& b, Emit& emit) {
  const Estimate& counts = b.counts;
  const double depth = std::min<double>(b.config.tile_k, static_cast<double>(b.problem.k));
  const auto real = [](const Side& side) {
    return static_cast<double>(side.extent) / static_cast<double>(side.teams);
  };
  const auto run = [&](const Side& side) {
    return lg(b.element * (is_k_major(b.problem, side.is_b) ? depth : real(side)));
  };
  const Side& along_n = b.config.swap_ab ? counts.rows : counts.columns;
  const double tiles_per_sm = std::ceil(counts.clusters / std::max(counts.spread_clusters, 1));
  emit("scalar", b.config.schedule == Schedule::scalar);
  emit("parted", b.input.parts > 1);
  emit("row_run", run(counts.rows));
  emit("column_run", run(counts.columns));
  emit("store_run", lg(real(along_n)));
  emit("stores_whole_rows", along_n.teams == 1);
  emit("rows_unaligned", counts.rows.is_unaligned);
  emit("columns_unaligned", counts.columns.is_unaligned);
  emit("step_fill", lg(depth / b.config.tile_k));
  emit("tile_time", lg(tiles_per_sm * 256 / b.cycles / b.floor_us + 1.0 / 64));
  emit("turn_time",
       lg(b.input.turns * 1e-3 * b.device.rates.dram_latency_ns / b.floor_us + 1.0 / 64));
}

/// What decides packed weights and unpadded groups.
template <typename Emit>
void emit_unpacking_and_groups(const FeatureBasis& b, Emit& emit) {
  const Estimate& counts = b.counts;
  const double slabs = b.sm_steps * counts.slabs_per_step * b.config.tile_m / 64;
  const double unpacking = slabs * counts.unpacking / b.cycles / b.floor_us;
  emit("weight_bits", lg(input_format(b.problem, true).bytes(8)));
  emit("unpacking_time", lg(unpacking + 1.0 / 64));
  emit("lone_unpacking_time", lg(unpacking / (b.sharing * b.input.kernel.consumers) + 1.0 / 64));
  emit("unpadded", counts.touched_groups != 0);
  emit("gathers", b.problem.gathers);
  emit("gated", activation_of(b.problem).gated);
  emit("tiles_per_group",
       counts.touched_groups != 0 ? lg(counts.matrices / counts.touched_groups) : 0);
}

template <typename Emit>
void emit_features(FeatureSet set, const Problem& problem, const DeviceDescription& device,
                   const Footprint& input, Emit emit) {
  emit_structure(problem, input, emit);
  if (set == FeatureSet::structural) return;
  const FeatureBasis basis{problem, device, input};
  emit_resources(basis, emit);
  emit_waves(basis, emit);
  emit_alignment(basis, emit);
  emit_times(basis, emit_reuse(basis, emit), emit);
  emit_oddness(basis, emit);
  emit_unpacking_and_groups(basis, emit);
}

/// Any kernel will do for reading off the names.
std::vector<std::string_view> list_features(FeatureSet set) {
  const Side side{.extent = 1, .team_extent = 1, .teams = 1};
  const Footprint input{{.config = {.tile_m = 1, .tile_n = 1, .tile_k = 1, .stages = 1}},
                        {.rows = side, .columns = side}};
  std::vector<std::string_view> names;
  emit_features(set, {}, {}, input, [&](const char* name, auto) { names.emplace_back(name); });
  return names;
}

}  // namespace

std::span<const std::string_view> feature_names(FeatureSet set) {
  static const auto structural = list_features(FeatureSet::structural);
  static const auto hardware = list_features(FeatureSet::hardware);
  return set == FeatureSet::structural ? structural : hardware;
}

void write_features(const Problem& problem, const DeviceDescription& device, const Footprint& input,
                    std::span<const std::size_t> columns, float* row) {
  with_avx2_if_present([&] {
    std::array<float, most_features> all{};
    std::size_t count = 0;
    emit_features(FeatureSet::hardware, problem, device, input,
                  [&](const char*, auto value) { all.at(count++) = static_cast<float>(value); });
    for (float& value : all) value = std::isfinite(value) ? value : 0;
#pragma GCC unroll 4
    for (const std::size_t column : columns) *row++ = all[column];
  });
}

ranking::CoarseSettings coarse_settings(const Problem& problem, const Footprint& input) {
  const Config& config = input.kernel.config;
  const int element_bytes = multiplied_bytes(problem);
  const int sums_per_thread = config.tile_m * config.tile_n / (128 * input.kernel.consumers);
  return {octave(element_bytes),
          config.swap_ab ? 1 : 0,
          std::min(config.tile_m / 64, 15),
          octave(config.tile_n - 1),
          octave(config.tile_k * element_bytes - 1),
          octave(config.stages - 1),
          static_cast<int>(config.schedule),
          octave(config.cluster_m - 1),
          octave(config.cluster_n - 1),
          octave(config.split_k - 1),
          input.stream_k ? 2 : static_cast<int>(config.persistent),
          static_cast<int>(config.store),
          std::min((sums_per_thread - 1) / 64, 15),
          input.spilled_registers > 0 ? 1 : 0};
}

}  // namespace tilewise::gemm
