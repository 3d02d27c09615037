#include "ops/gemm/sm90/model.hpp"

#include <cmath>

#include "base/avx2.hpp"

namespace tilewise::gemm::sm90 {
namespace {

using kernel::line_bytes;

/// Times are in microseconds unless they are called cycles.
class Model {
 public:
  Model(const Workload& workload, const KernelTraits& kernel, const Estimate& estimate,
        const DeviceDescription& device, const Costs& costs)
      : workload_(workload), kernel_(kernel), estimate_(estimate), device_(device), costs_(costs) {}

  Prediction predict() const {
    Prediction prediction;
    time_main_loop(prediction);
    prediction.start = start();
    prediction.reduction = reduction();
    prediction.store = store(estimate_.last_wave_clusters) + finishing();
    if (estimate_.waves > 1) prediction.turnover = (estimate_.waves - 1) * turnover(prediction);
    return prediction;
  }

 private:
  bool multicasts() const { return config_.cluster_m * config_.cluster_n > 1; }
  double block_lines() const { return estimate_.rows.block_lines + estimate_.columns.block_lines; }

  /// How much more a line costs for lying across two of L2's lines, and across its sectors.
  double straddling(const Side& side) const {
    return 1 + side.straddling * costs_.line_straddle_penalty +
           (side.straddles_sectors ? costs_.sector_straddle_penalty : 0);
  }

  /// Rows of D that end inside a sector leave L2 to merge the parts.
  double store_straddling() const {
    return output_n(workload_.problem) % 16 != 0 ? 1 + costs_.store_straddle_penalty : 1;
  }

  Realigning realigning() const {
    Realigning work;
    work.add(workload_, config_.swap_ab, config_.tile_m);
    work.add(workload_, !config_.swap_ab, config_.tile_n);
    return work;
  }

  /// Of 64 rows. The consumers that unpack them share the SM's four schedulers.
  double block_slab_cycles() const {
    if (estimate_.unpacking == 0) return 4 * wgmma_cycles(config_.tile_n, costs_);
    return soft_max(4 * std::max(config_.tile_n / 2.0, costs_.layer_register_wgmma_cycles),
                    estimate_.unpacking * costs_.layer_unpack_cycles,
                    costs_.layer_unpack_overlap_loss);
  }

  /// Where each column of B has a scale, reading those takes shared memory from the tensor cores.
  double column_scale_cycles() const {
    const Problem& problem = workload_.problem;
    if (!has_block_scales(problem) || problem.scale_blocks.columns != 1) return 0;
    return config_.tile_n * costs_.promotion_column_scale_cycles;
  }

  /// What one consumer takes to unpack a step, when nothing else wants the SM.
  double lone_unpacking() const {
    if (estimate_.unpacking == 0) return 0;
    const int groups = 4 / native::spec_of(workload_, config_).unpacked_parts();
    const double own_blocks = config_.tile_m / (64.0 * kernel_.consumers);
    return cycle_ * (costs_.layer_unpack_step_cycles +
                     estimate_.slabs_per_step *
                         (own_blocks * estimate_.unpacking * costs_.layer_lone_unpack_cycles +
                          groups * costs_.layer_unpack_group_cycles));
  }

  double tensor_step_cycles() const {
    const double blocks = config_.tile_m / 64.0;
    const double slab =
        blocks * (block_slab_cycles() + column_scale_cycles()) + realigning_.tensor_cycles(costs_);
    double own_slab = slab / kernel_.consumers;
    if (kernel_.promotes) {
      const bool scaled = has_block_scales(workload_.problem);
      const kernel::Spec spec = native::spec_of(workload_, config_);
      const int halves = config_.tile_n / spec.wgmma_columns();
      own_slab +=
          1.0 * kernel::scale_block / spec.promotion_k() *
          (halves * blocks / kernel_.consumers * costs_.promotion_wait_cycles +
           sums_ *
               (costs_.promotion_cycles_per_sum +
                (scaled ? scaling_cycles_per_sum(config_.swap_ab, config_.tile_n, costs_) : 0)));
    }
    // While one consumer is between steps, another can use the tensor cores.
    const double alone = estimate_.slabs_per_step * own_slab;
    // A consumer whose rows are all padding sits out. That is a quarter of a group's last tile, of
    // which under half is gained.
    const Problem& problem = workload_.problem;
    const bool sits_out = shares_rows(problem) && !config_.swap_ab && kernel_.consumers > 1;
    const double working =
        sits_out
            ? 1 - 0.1 * config_.tile_m / std::max<double>(rows_per_group(problem), config_.tile_m)
            : 1;
    const double together = working * estimate_.slabs_per_step * slab *
                            (kernel_.consumers == 1 ? 1 + costs_.lone_consumer_penalty : 1);
    if (estimate_.unpacking != 0 && !kernel_.promotes)
      return together + costs_.layer_shared_step_cycles;
    return kernel_.promotes ? soft_max(alone, together, costs_.promotion_overlap_loss) : together;
  }

  /// An SM can take in more lines than it can ask for, which is what makes multicast pay.
  double feed_step_cycles() const {
    const auto requests = [&](const Side& side, int sharers) {
      const double straddling = 1 + side.straddling * costs_.request_straddle_penalty +
                                (side.straddles_sectors ? costs_.request_sector_penalty : 0);
      return side.block_lines *
             (straddling / sharers + (sharers > 1 ? costs_.multicast_request_penalty : 0));
    };
    const double asking = costs_.request_cycles * (requests(estimate_.rows, config_.cluster_n) +
                                                   requests(estimate_.columns, config_.cluster_m));
    const bool scaled = has_block_scales(workload_.problem);
    const double taking = block_lines() * std::max(line_bytes / costs_.feed_bytes_per_cycle,
                                                   scaled ? costs_.scale_cycles_per_line : 0);
    if (!workload_.aligned_inputs()) {
      return soft_max(
          estimate_.slabs_per_step * taking,
          estimate_.slabs_per_step * realigning_.cycles(costs_) + costs_.realign_step_cycles,
          costs_.overlap_loss);
    }
    const double gathered = (config_.swap_ab ? estimate_.columns : estimate_.rows).block_lines;
    const double gathering =
        workload_.problem.gathers ? gathered * costs_.layer_gather_cycles_per_line : 0;
    return soft_max(
        estimate_.slabs_per_step * std::max({asking, taking, gathering}),
        costs_.producer_step_cycles + (gathering > 0 ? costs_.layer_gather_step_cycles : 0),
        costs_.overlap_loss);
  }

  /// TMA is slow over the end of k, where it fills in zeros.
  double tail_cycles() const {
    const Problem& problem = workload_.problem;
    const bool cut = problem.k * multiplied_bytes(problem) % line_bytes != 0;
    return block_lines() *
           (estimate_.empty_slabs * costs_.empty_line_cycles + (cut ? costs_.cut_line_cycles : 0));
  }

  double load_latency() const {
    const double miss_rate = 1 - estimate_.l2_hit_rate();
    return 1e-3 * (costs_.dram_latencies * device_.rates.dram_latency_ns *
                       (1 + costs_.loaded_latency_share * miss_rate) +
                   costs_.l2_latencies * device_.rates.l2_latency_ns) +
           (multicasts() ? costs_.multicast_latency_cycles * cycle_ : 0);
  }

  /// How often a tile waits for a stage to go round. The first refill is a whole wait, however
  /// short.
  double laps() const {
    const double stages =
        workload_.aligned_inputs()
            ? config_.stages
            : costs_.realign_ring_share * (kernel::realigning_lag(config_.stages) + 1);
    if (config_.persistent && estimate_.waves > 1) return estimate_.steps / stages;
    return estimate_.steps <= stages ? 0 : estimate_.steps / stages - 1 + costs_.refill_share;
  }

  double l2_time() const {
    const auto lines = [&](const Side& side, const Side& other) {
      return side.fetched_lines * static_cast<double>(other.teams) * straddling(side);
    };
    const Unmerged unmerged = unmerged_shares(estimate_, workload_.problem, config_, costs_);
    return l2_byte_ * estimate_.matrices * estimate_.real_slabs * line_bytes *
           (unmerged.rows * lines(estimate_.rows, estimate_.columns) +
            unmerged.columns * lines(estimate_.columns, estimate_.rows));
  }

  /// L2's bandwidth is divided among the GPCs, so a few SMs can't use all of it.
  double l2_crowding(double clusters) const {
    return 1 + costs_.idle_sm_l2_penalty *
                   std::max(0.0, 1 - clusters * estimate_.cluster_size / device_.sms);
  }

  double dram_time() const {
    const double absorbed = costs_.dram_absorbed_share * static_cast<double>(device_.l2_bytes);
    const double written =
        estimate_.written_bytes * estimate_.written_bytes / (estimate_.written_bytes + absorbed);
    // DRAM likes long runs.
    const bool along_n = (config_.raster == Raster::n) != config_.swap_ab;
    const double run =
        (config_.swap_ab ? config_.tile_m : config_.tile_n) * (along_n ? 8 : config_.swizzle);
    const double scattering = costs_.dram_write_scatter_penalty * 128 / run;
    const double added = workload_.problem.epilogue.residual ? estimate_.written_bytes : 0;
    return dram_byte_ * (estimate_.dram_read_bytes *
                             (1 + costs_.dram_short_run_penalty / estimate_.slabs_per_step) +
                         costs_.dram_write_weight * written * (1 + scattering) + added);
  }

  /// What the useful multiplications take at the rate that the power limit allows.
  double useful_time() const {
    const Problem& problem = workload_.problem;
    return 0.5e-6 * operations(problem) * multiplied_bytes(problem) / device_.rates.tensor_tflops;
  }

  /// The clock falls as the chip draws more current, which adds time in proportion to the work.
  double droop(double l2) const {
    return costs_.wasted_tensor_droop * useful_time() * (1 / estimate_.tile_efficiency - 1) +
           costs_.shared_droop * estimate_.shared_read_bytes * cycle_ / (line_bytes * device_.sms) +
           costs_.l2_droop * l2 + costs_.unmerged_droop * estimate_.l2_read_bytes * l2_byte_ +
           costs_.dram_droop * (estimate_.dram_read_bytes + estimate_.written_bytes) * dram_byte_;
  }

  /// How many blocks the busiest SM has in a wave of so many clusters.
  double crowding(double clusters) const {
    if (clusters > estimate_.spread_clusters) return 2 + costs_.paired_penalty;
    // The next launch's blocks arrive while these run, and may pair up on the SMs left idle.
    if (estimate_.blocks_per_sm == 1) return 1;
    return 1 + costs_.crowding_penalty *
                   std::clamp(3 * clusters / estimate_.spread_clusters - 1.5, 0.0, 1.0);
  }

  void time_main_loop(Prediction& prediction) const {
    const double steps = estimate_.steps;
    const double lap = load_latency() + feed_step_ + costs_.held_steps * tensor_step_;
    const double tile_latency = std::max(laps() * lap, steps * lone_unpacking());
    const double tile_feed = steps * feed_step_ + tail_cycles() * cycle_;
    const double per_cluster = 1 / estimate_.clusters;
    const double l2 = l2_time() * per_cluster;
    const double dram = dram_time() * per_cluster;
    const double powered = costs_.power_limit_share * useful_time() * per_cluster;
    const double slowing = droop(l2 * estimate_.clusters) * per_cluster;
    const double loss = costs_.overlap_loss;

    const auto add_waves = [&](double count, double clusters) {
      const double crowd = crowding(clusters);
      const Bounds wave{
          std::max(crowd * steps * tensor_step_, clusters * powered) + clusters * slowing,
          crowd * tile_feed, tile_latency, clusters * l2 * l2_crowding(clusters), clusters * dram};
      const double memory = soft_max(soft_max(wave.feed, wave.l2, loss),
                                     soft_max(wave.latency, wave.dram, loss), loss);
      prediction.main_loop += count * soft_max(wave.tensor, memory, costs_.tensor_overlap_loss);
      prediction.bounds.add(count, wave);
    };
    if (estimate_.waves > 1 && estimate_.touched_groups != 0) {
      // The count of tiles is only a guess, so the last wave is as likely to be full as empty.
      add_waves(estimate_.clusters / estimate_.resident_clusters, estimate_.resident_clusters);
      add_waves(costs_.layer_group_tail_share, 1);
    } else {
      if (estimate_.waves > 1) add_waves(estimate_.waves - 1, estimate_.resident_clusters);
      add_waves(1, estimate_.last_wave_clusters);
    }

    // The first stage is loaded, and the last multiplied, with nothing to overlap.
    const Bounds& bounds = prediction.bounds;
    const double loading =
        std::max({bounds.feed, bounds.l2, bounds.dram}) / (steps * estimate_.waves);
    const double tensor_share = bounds.tensor / prediction.main_loop;
    prediction.main_loop +=
        tensor_share * loading *
            (costs_.first_stage_share +
             costs_.first_ring_share * std::min<double>(steps, config_.stages)) +
        (1 - tensor_share) * costs_.last_step_share * tensor_step_;
  }

  double start() const {
    // A launch's prologue runs beside the launch before it only if there is room for both.
    const double first_wave = std::min<double>(estimate_.clusters, estimate_.resident_clusters);
    const bool hidden = 2 * first_wave <= estimate_.spread_clusters *
                                              (config_.persistent ? estimate_.blocks_per_sm : 1) ||
                        2 * first_wave <= estimate_.resident_clusters;
    const double prologue =
        costs_.prologue_cycles + costs_.warp_launch_cycles * kernel_.threads / 32;
    const bool paired = first_wave > estimate_.spread_clusters;
    return (paired ? cycle_ * costs_.paired_cycles : 0) +
           (estimate_.unpacking != 0 ? cycle_ * costs_.layer_unpack_start_cycles : 0) +
           (estimate_.touched_groups != 0 ? cycle_ * costs_.layer_group_search_cycles : 0) +
           costs_.launch_share * device_.rates.launch_us +
           costs_.first_load_latencies * 1e-3 * device_.rates.dram_latency_ns +
           cycle_ * ((hidden ? 0.1 : 1) * prologue +
                     costs_.cluster_block_cycles * estimate_.cluster_size);
  }

  double reduction() const {
    if (config_.split_k == 1) return 0;
    return cycle_ * (costs_.reduction_cycles + costs_.reduction_cycles_per_split * config_.split_k +
                     estimate_.reduction_bytes / costs_.reduction_bytes_per_cycle +
                     (kernel_.reduces_in_ring ? costs_.ring_reduction_cycles : 0));
  }

  /// The epilogue's arithmetic and loads, for one tile. All consumers share the SM's four
  /// schedulers.
  double finishing() const {
    const Problem& problem = workload_.problem;
    const Epilogue& epilogue = problem.epilogue;
    const int operands = (epilogue.bias ? 1 : 0) +
                         (epilogue.residual ? (config_.swap_ab ? 6 : 3) : 0) +
                         (problem.scaling == Scaling::row ? 2 : 0);
    const double per_sum =
        (activation_of(problem).is_costly() ? costs_.activation_cycles_per_sum : 0) +
        operands * costs_.operand_cycles_per_sum;
    return cycle_ * per_sum * sums_ * kernel_.consumers / config_.split_k;
  }

  double direct_store_cycles_per_sum() const {
    const bool stores_words = config_.swap_ab && workload_.aligned_output;
    if (activation_of(workload_.problem).gated && !stores_words)
      return costs_.scalar_store_cycles_per_sum;
    // Unaligned rows are bound by the requests that an SM can make, which its consumers share.
    return workload_.aligned_output ? costs_.direct_store_cycles_per_sum
                                    : costs_.realign_store_cycles_per_sum * kernel_.consumers;
  }

  /// Storing one tile, while so many clusters do the same.
  double store(double clusters) const {
    const bool staged = config_.store == StoreMethod::tma;
    const double per_sum = staged ? costs_.tma_store_cycles_per_sum : direct_store_cycles_per_sum();
    const double padding = staged ? std::ceil(config_.tile_n / 64.0) * 64 / config_.tile_n : 1;
    const double issue = per_sum * sums_ * (1 + padding) / 2 / config_.split_k;
    const double bytes = store_straddling() * estimate_.written_bytes / estimate_.blocks() *
                         (clusters > estimate_.spread_clusters ? 2 : 1);
    return cycle_ * (std::max(issue, bytes / (staged ? costs_.store_bytes_per_cycle
                                                     : costs_.direct_store_bytes_per_cycle)) +
                     (staged ? costs_.tma_store_cycles : 0));
  }

  double turnover(const Prediction& prediction) const {
    const double epilogue =
        store(estimate_.resident_clusters) + finishing() +
        (estimate_.touched_groups != 0 ? cycle_ * costs_.layer_group_tile_cycles : 0);
    if (!config_.persistent)
      return epilogue + prediction.reduction + cycle_ * costs_.block_turnover_cycles;
    const double share = config_.schedule == Schedule::pingpong ? costs_.pingpong_store_share : 1;
    const double tile = prediction.main_loop / estimate_.waves;
    const double uncovered = soft_max(share * epilogue, tile, costs_.overlap_loss) - tile;
    if (config_.schedule == Schedule::pingpong)
      return uncovered + cycle_ * costs_.tile_turnover_cycles;
    if (!kernel_.overlaps_store) return epilogue + cycle_ * costs_.tile_turnover_cycles;
    return uncovered + finishing() +
           cycle_ * (costs_.tile_turnover_cycles + costs_.held_tile_cycles_per_sum * sums_);
  }

  const Workload& workload_;
  const KernelTraits& kernel_;
  const Config& config_ = kernel_.config;
  const Estimate& estimate_;
  const DeviceDescription& device_;
  const Costs& costs_;
  // What one of each takes.
  const double cycle_ = 1e-3 / (device_.rates.clock_ghz * costs_.clock_share);
  const double l2_byte_ = 1e-3 / (device_.rates.l2_gb_per_s * costs_.l2_share);
  const double dram_byte_ = 1e-3 / (device_.rates.dram_gb_per_s * costs_.dram_share);
  /// A consumer thread's accumulators.
  const double sums_ = config_.tile_m * config_.tile_n / (128.0 * kernel_.consumers);
  const Realigning realigning_ = realigning();
  const double tensor_step_ = tensor_step_cycles() * cycle_;
  const double feed_step_ = feed_step_cycles() * cycle_;
};

}  // namespace

[[gnu::flatten]] Prediction predict(const Workload& workload, const KernelTraits& kernel,
                                    const Estimate& estimate, const DeviceDescription& device,
                                    const Costs& costs) {
  return with_avx2_if_present(
      [&] { return Model(workload, kernel, estimate, device, costs).predict(); });
}

Rated rate(const Workload& workload, const Config& config, const DeviceDescription& device,
           bool reorders) {
  KernelTraits kernel = traits_of(workload, config, device);
  Estimate counts = estimate(workload, kernel, device);
  if (reorders) choose_order(workload, device, kernel.config, counts);
  return {kernel_of(kernel.config), predict(workload, kernel, counts, device, device.costs)};
}

}  // namespace tilewise::gemm::sm90
