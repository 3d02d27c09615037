#include "ops/gemm/mma/model.hpp"

#include <cmath>

#include "ops/gemm/mma/costs.hpp"
#include "ops/gemm/native/parts.hpp"

namespace tilewise::gemm::mma {
namespace {

using kernel::line_bytes;
using kernel::unit_bytes;
using kernel::warp_size;

constexpr double schedulers = 4;

double as_real(std::int64_t count) { return static_cast<double>(count); }

/// What the two kernels' models share. Times are in microseconds unless they are called cycles.
struct Machine {
  const Workload& workload;
  const Config& config;
  const DeviceDescription& device;
  const Costs& costs;
  const Footprint counts = footprint_of(workload, config, device);
  const Estimate& estimate = counts.estimate;
  const Problem& problem = workload.problem;
  const double cycle = 1e-3 / device.rates.clock_ghz;
  const double latency = 1e-3 * device.rates.dram_latency_ns;

  /// The blocks' worth of work that the busiest SM gets, and in how many turns.
  double sm_blocks() const { return std::ceil(estimate.clusters / estimate.spread_clusters); }
  double turns() const { return estimate.waves; }

  double starting_blocks() const {
    return 1e-3 * costs.mma_block_start_ns *
           (config.persistent ? std::min<double>(estimate.clusters, estimate.resident_clusters)
                              : estimate.clusters);
  }

  /// What stays in L2 is not waited for.
  double written_to_dram() const {
    const double absorbed = device.costs.dram_absorbed_share * as_real(device.l2_bytes);
    return costs.mma_write_weight * estimate.written_bytes * estimate.written_bytes /
           (estimate.written_bytes + absorbed);
  }
};

/// What a crew does to bring in one step of an operand.
struct Loading {
  double bytes = 0;
  double requests = 0;
  double copies = 0;  // warps' instructions
  double ragged_copies = 0;

  void add(const Machine& machine, const kernel::MmaShape& shape, bool is_b) {
    const Problem& problem = machine.problem;
    const Side& side = is_b ? machine.estimate.columns : machine.estimate.rows;
    const bool k_major = is_k_major(problem, is_b);
    const double tile = side.team_extent;
    const double real = as_real(side.extent) / as_real(side.teams);
    const double depth = std::min<double>(machine.config.tile_k, as_real(problem.k));
    const double lines = k_major ? real : depth;
    const double length = (k_major ? depth : real) * input_format(problem, is_b).bytes(1);
    const bool is_one_run = k_major ? problem.k <= machine.config.tile_k : side.teams == 1;
    bytes += lines * length;
    requests += lines * (std::max(length / line_bytes, is_one_run ? 0.25 : 1) +
                         (is_one_run ? 0 : side.straddling));
    const double passes = std::ceil(tile * shape.depth_bytes / unit_bytes / shape.crew_threads());
    if (is_ragged(machine.workload, is_b)) {
      ragged_copies += shape.warps * (k_major ? std::ceil(passes * real / tile) : passes);
    } else {
      copies += shape.warps * passes;
    }
  }
};

Prediction predict_tiles(const Machine& machine) {
  const auto& [workload, config, device, costs, counts, estimate, problem, cycle, latency] =
      machine;
  const kernel::MmaShape shape(spec_of(workload, config));
  Loading step;
  for (const bool is_b : {false, true}) step.add(machine, shape, is_b);
  const double depths = shape.slice_bytes() / 32.0;
  const double mmas = shape.warps * depths * shape.accumulators() / 4;
  const double reads = shape.warps * depths * (shape.warp_rows + shape.warp_columns) / 16;
  // Only Ada and Blackwell have FP8 for mma.sync. Elsewhere it is widened first.
  const bool widens =
      is_fp8(problem.dtype) && (device.compute_capability < 89 || device.compute_capability == 90);
  const double converting =
      (widens ? reads * costs.mma_widening_instructions : 0) +
      estimate.unpacking * shape.warps * depths / 4 * shape.warp_columns / 16 +
      (counts.kernel.promotes ? shape.warps * shape.accumulators() * std::ceil(depths / 4) : 0);
  const double step_instructions = mmas + reads + converting +
                                   shape.warps * costs.mma_step_instructions +
                                   step.copies * costs.mma_copy_instructions +
                                   step.ragged_copies * costs.mma_ragged_instructions;

  const double rows = as_real(estimate.rows.extent) / as_real(estimate.rows.teams);
  const double tiles = estimate.matrices * as_real(estimate.rows.teams * estimate.columns.teams);
  const double tile_bytes = estimate.written_bytes / tiles;
  const bool is_staged = config.split_k == 1;
  const double cut_rows = is_staged && !workload.aligned_output ? rows : 0;
  const double sends = is_staged ? rows * shape.output_row_bytes / unit_bytes / warp_size : 0;
  const double setting_up = shape.warps * costs.mma_tile_instructions;
  const double storing = shape.warps * shape.accumulators() * costs.mma_sum_instructions +
                         sends * costs.mma_send_instructions;

  // An SM's resources, over all its tiles.
  const double sm_tiles = machine.sm_blocks() * std::min<double>(shape.crews, tiles) * cycle;
  const double mma_cycles = (widens ? 2 : 1) * 4096e-3 * device.sms * device.rates.clock_ghz /
                            (device.rates.tensor_tflops * costs.mma_tensor_share);
  const double issuing = (estimate.steps * step_instructions + setting_up + storing) / schedulers;
  const double sharing = estimate.steps * ((reads + step.bytes / 512) * costs.mma_shared_cycles +
                                           step.ragged_copies * costs.mma_ragged_shared_cycles);
  const double feeding = estimate.steps * (step.bytes / costs.mma_feed_bytes_per_cycle +
                                           step.requests * costs.mma_request_cycles) +
                         tile_bytes / costs.mma_store_bytes_per_cycle +
                         rows * costs.mma_row_cycles + cut_rows * costs.mma_ends_cycles;
  Prediction prediction;
  Bounds& bounds = prediction.bounds;
  bounds.tensor = sm_tiles * soft_max(soft_max(estimate.steps * mmas * mma_cycles, sharing,
                                               costs.mma_sm_overlap_loss),
                                      issuing, costs.mma_sm_overlap_loss);
  bounds.feed = sm_tiles * feeding;

  // One crew's way through its tiles, with nothing to hide its latencies.
  const double lone_step = cycle * (step_instructions / shape.warps * costs.mma_lone_cycles +
                                    depths * costs.mma_depth_cycles) +
                           (has_block_scales(problem) ? 1e-3 * device.rates.l2_latency_ns : 0);
  const double lone_start = cycle * setting_up / shape.warps * costs.mma_lone_tile_cycles;
  const double lone_store = cycle * (storing / shape.warps * costs.mma_lone_tile_cycles +
                                     (shape.slices > 1 ? costs.mma_slices_cycles : 0));
  const double lead = config.stages - 1;
  const double waiting =
      std::max(estimate.steps - lead, 0.0) / lead * latency * costs.mma_ring_latencies;
  bounds.latency =
      machine.turns() * soft_max(estimate.steps * lone_step, waiting, costs.mma_overlap_loss) +
      (machine.turns() - 1) * (latency * costs.mma_wave_latencies + lone_start + lone_store);
  bounds.latency = std::max(bounds.latency, machine.starting_blocks());

  const double short_writes =
      estimate.columns.teams > 1 ? 1.0 * line_bytes / shape.output_row_bytes : 0;
  bounds.l2 = 1e-3 * (tiles * estimate.steps * step.bytes + estimate.written_bytes) /
              (device.rates.l2_gb_per_s * costs.mma_l2_share);
  bounds.dram = 1e-3 *
                (estimate.dram_read_bytes +
                 machine.written_to_dram() * (1 + costs.mma_short_write_penalty * short_writes)) /
                (device.rates.dram_gb_per_s * costs.mma_dram_share);

  const double loss = costs.mma_overlap_loss;
  prediction.start =
      costs.mma_start_us + lone_start + (step.ragged_copies > 0 ? costs.mma_ragged_start_us : 0);
  prediction.main_loop =
      soft_max(soft_max(soft_max(bounds.tensor, bounds.feed, loss), bounds.latency, loss),
               soft_max(bounds.l2, bounds.dram, loss), loss);
  prediction.store = lone_store;
  return prediction;
}

/// The 128-byte lines that one of a warp's loads touches in an operand.
double lines_touched(const Problem& problem, const Lanes& lanes, bool is_b, double load_bytes) {
  const double slices = lanes.slices_adjacent ? std::min(lanes.slices, warp_size)
                                              : std::max(warp_size / lanes.slots, 1);
  const double slots = warp_size / slices;
  const double extent = as_real(is_b ? problem.n : problem.m);
  const double inner = as_real(lanes.along_m ? problem.m : problem.n);
  const double matrices =
      std::clamp(slots / as_real(problem.m * problem.n), 1.0, as_real(problem.batch));
  const double vectors = std::clamp(lanes.along_m != is_b ? slots : slots / inner, 1.0, extent);
  const double k = as_real(problem.k);
  const double lines =
      is_k_major(problem, is_b)
          ? vectors * std::min(std::ceil(slices * load_bytes / line_bytes), k * 2 / line_bytes)
          : slices * std::min(1.0, extent * 2 / line_bytes);
  return std::max(1.0, matrices * std::max(lines, std::min(1.0, extent * k * 2 / line_bytes)));
}

Prediction predict_scalar(const Machine& machine) {
  const auto& [workload, config, device, costs, counts, estimate, problem, cycle, latency] =
      machine;
  const Lanes lanes(workload, config);
  const double depth = std::min(estimate.steps * config.tile_k, as_real(problem.k));
  const bool loads_units = lanes.loads_units && depth >= 8;
  const double load_bytes = loads_units ? unit_bytes : 2;
  const double loads = std::ceil(depth * 2 / load_bytes / lanes.slices);
  const double rounds = std::ceil(loads / (loads_units ? 4 : 8));
  const double shuffles = std::log2(lanes.slices);
  const double elements = as_real(problem.batch * problem.m * problem.n);
  const double warps =
      std::ceil(std::min<double>(elements, lanes.slots) * lanes.slices / warp_size);
  const double lines = lines_touched(problem, lanes, false, load_bytes) +
                       lines_touched(problem, lanes, true, load_bytes);
  const double stores = lanes.along_m && problem.m > 1 ? std::min(lanes.slots, warp_size) : 1;

  // What a block takes from L2. Its slots share lines, and so do its rounds.
  const double inner = as_real(lanes.along_m ? problem.m : problem.n);
  const double slots = std::min<double>(lanes.slots, elements);
  const double matrices = std::max(1.0, slots / as_real(problem.m * problem.n));
  const auto fetched = [&](bool is_b) {
    const double extent = as_real(is_b ? problem.n : problem.m);
    const double vectors = std::clamp(lanes.along_m != is_b ? slots : slots / inner, 1.0, extent);
    return matrices * depth * 2 *
           (is_k_major(problem, is_b) ? vectors : std::max(vectors, std::min(extent, 16.0)));
  };
  const double block_bytes = fetched(false) + fetched(true);

  Prediction prediction;
  Bounds& bounds = prediction.bounds;
  const double sm_blocks = machine.sm_blocks() * cycle;
  bounds.tensor = sm_blocks * warps / schedulers *
                  (costs.mma_scalar_element_instructions +
                   rounds * (loads_units ? costs.mma_scalar_unit_instructions
                                         : costs.mma_scalar_round_instructions));
  bounds.feed = sm_blocks * (warps * (loads * lines * costs.mma_scalar_line_cycles +
                                      stores * costs.mma_scalar_store_cycles) +
                             block_bytes / 32 * costs.mma_scalar_sector_cycles);
  // A round misses L1 unless the one before brought in its sectors.
  const double round_bytes = lanes.slices * load_bytes * (loads_units ? 4 : 8);
  const double misses = lanes.slices_adjacent ? std::min(1.0, round_bytes / 64) : 1;
  const double round =
      cycle * costs.mma_scalar_hit_cycles + misses * latency * costs.mma_scalar_round_latencies;
  const double element =
      cycle * (costs.mma_scalar_element_cycles + shuffles * costs.mma_scalar_shuffle_cycles);
  bounds.latency =
      std::max(machine.turns() * (std::max(rounds, 1.0) * round + element) - round - element,
               machine.starting_blocks());
  bounds.l2 =
      1e-3 * estimate.clusters * block_bytes / (device.rates.l2_gb_per_s * costs.mma_l2_share);
  bounds.dram = 1e-3 * (input_bytes(problem) + machine.written_to_dram()) /
                (device.rates.dram_gb_per_s * costs.mma_scalar_dram_share);
  const double loss = costs.mma_scalar_overlap_loss;
  prediction.start = costs.mma_scalar_start_us + element;
  prediction.main_loop =
      soft_max(soft_max(soft_max(bounds.tensor, bounds.feed, loss), bounds.latency, loss),
               soft_max(bounds.l2, bounds.dram, loss), loss);
  return prediction;
}

}  // namespace

Footprint footprint_of(const Workload& workload, const Config& config,
                       const DeviceDescription& device) {
  const auto [batch, whole] = native::as_batch(workload, config);
  KernelTraits traits{
      .config = whole, .threads = kernel::element_threads, .register_occupancy = scalar_occupancy};
  int crews = 1;
  if (!is_scalar(config)) {
    const Block block(workload, config);
    traits.threads = block.shape.threads();
    traits.shared_bytes = block.shared_bytes();
    traits.register_occupancy = block.per_sm(device);
    traits.promotes = spec_of(workload, config).promote;
    crews = block.shape.crews;
  }
  Estimate counts = estimate(batch, traits, device);

  // More than two blocks may share an SM, and each may take several tiles at once.
  const int limit = sm_limit(workload.constraints, device);
  counts.blocks_per_sm = limit != 0 ? 1 : traits.register_occupancy;
  counts.spread_clusters = limit != 0 ? limit : device.sms;
  counts.resident_clusters = counts.spread_clusters * counts.blocks_per_sm;
  const std::int64_t tiles = counts.touched_groups != 0 ? counts.tiles()
                                                        : counts.rows.teams * counts.columns.teams *
                                                              row_batches(workload.problem);
  counts.deal(config.split_k *
              (is_scalar(config) ? block_count(workload, config) : ceil_div(tiles, crews)));
  if (is_scalar(config)) counts.tile_efficiency = 1;
  return native::with_parts({traits, counts}, config);
}

Prediction predict(const Workload& workload, const Config& config, const DeviceDescription& device,
                   CostValues costs) {
  const Costs values = ops::costs_from<Costs>(costs);
  const Machine machine{workload, config, device, values};
  return with_parts(is_scalar(config) ? predict_scalar(machine) : predict_tiles(machine), workload,
                    config, device, costs);
}

Prediction with_parts(Prediction batch, const Workload& workload, const Config& config,
                      const DeviceDescription& device, CostValues values) {
  const int parts = native::parts_of(config);
  if (parts == 1) return batch;
  const Costs costs = ops::costs_from<Costs>(values);
  const Problem& problem = workload.problem;
  const double elements = as_real(problem.batch * problem.m * problem.n);
  const int slices = kernel::element_threads / native::adding_slots(problem, parts, device);
  batch.reduction = costs.mma_adding_us +
                    (ceil_div(parts, 8 * slices) - 1) * costs.mma_adding_round_us +
                    1e-3 * elements *
                        (slices * costs.mma_adding_element_ns * 132 / device.sms +
                         parts * 4 / (device.rates.l2_gb_per_s * costs.mma_adding_l2_share));
  return batch;
}

std::vector<ops::Cost> fitted_costs() { return {TILEWISE_MMA_COSTS(TILEWISE_COST_ENTRY)}; }

}  // namespace tilewise::gemm::mma
