#include "ops/gemm/cutlass/model.hpp"

#include <cmath>

namespace tilewise::gemm::cutlass {
namespace {

using kernel::line_bytes;

/// Times are in microseconds unless they are called cycles. A slab is 128 bytes of k.
class Timeline {
 public:
  Timeline(const Problem& problem, const Work& work, const DeviceDescription& device,
           const Costs& costs)
      : problem_(problem), work_(work), device_(device), costs_(costs) {}

  Prediction predict() const {
    Prediction prediction{.start = start(), .reduction = reduction(), .store = store_};
    const double resident = common_.spread_clusters * occupancy();
    if (streams()) {
      add_waves(work_.turns, std::min(resident, work_.tiles * common_.steps / work_.steps),
                work_.steps / work_.turns, prediction);
    } else {
      const double full = std::ceil(work_.units / resident) - 1;
      const double steps = work_.steps / work_.turns;
      if (full > 0) add_waves(full, resident, steps, prediction);
      add_waves(1, work_.units - full * resident, steps, prediction);
    }
    // The first stage is loaded, and the last multiplied, with nothing to overlap.
    const Bounds& bounds = prediction.bounds;
    const double tensor_share = bounds.tensor / prediction.main_loop;
    const double loading = std::max({bounds.feed, bounds.l2, bounds.dram}) / work_.steps;
    prediction.main_loop += tensor_share * costs_.first_stage_share * loading +
                            (1 - tensor_share) * costs_.last_step_share * tensor_step_;
    return prediction;
  }

 private:
  /// What loading a slab of one operand costs a block, in lines of 128 bytes.
  struct Operand {
    double received = 0;
    double requested = 0;
    double empty = 0;
    /// What all of its rows or columns cost L2.
    double l2_lines = 0;
  };

  bool streams() const { return work_.stream_k && config_.split_k == 1 && work_.shared_tiles > 0; }
  bool clustered() const { return common_.cluster_size > 1; }
  double sums() const { return work_.resources.accumulators; }

  /// Small blocks share an SM with more than the one other that the common estimate counts.
  double occupancy() const {
    const KernelTraits& kernel = work_.kernel;
    return std::min(kernel.register_occupancy,
                    device_.shared_bytes_per_sm / (kernel.shared_bytes + 1024));
  }

  Operand operand(const Side& side, bool is_b, int tile, int sharers) const {
    const bool k_major = is_k_major(problem_, is_b);
    // TMA moves runs as wide as the swizzle, which is the largest power of two that fits.
    const double run = k_major ? step_slabs_ : (tile & -tile) / 64.0;
    const double narrowness = run < 1 ? 1 / run - 1 : 0;
    const double straddling = (side.straddles_lines ? costs_.line_straddle_penalty : 0) +
                              (side.straddles_sectors ? costs_.sector_straddle_penalty : 0);
    const double lines = std::min<double>(tile, static_cast<double>(side.extent));
    const double weight =
        1 + costs_.narrow_line_penalty * narrowness + costs_.straddled_feed_share * straddling;
    return {lines * weight,
            lines * weight * (sharers > 1 ? 1.0 / sharers + costs_.multicast_request_share : 1),
            (tile - lines) * (1 + narrowness),
            (1 + straddling + costs_.narrow_l2_penalty * narrowness) *
                static_cast<double>(side.extent)};
  }

  double tensor_step_cycles() const {
    const int width = work_.resources.wgmma_n;
    const double instructions = 4.0 * config_.tile_m / 64 * config_.tile_n / width;
    // The instructions read shared memory while TMA writes it.
    const double fetching = instructions * costs_.wgmma_fetch_cycles +
                            costs_.shared_write_cycles * (config_.tile_m + config_.tile_n);
    const double busy =
        step_slabs_ * soft_max(instructions * width / 2, fetching, costs_.fetch_overlap_loss);
    double own =
        costs_.consumer_step_cycles + costs_.spill_cycles * work_.resources.spilled_registers;
    if (work_.kernel.promotes) {
      own += costs_.promotion_cycles + costs_.promotion_cycles_per_sum * sums();
    }
    // While one consumer is between steps, another can use the tensor cores.
    if (work_.kernel.consumers == 1) return busy + own;
    return soft_max(busy, busy / 2 + own, costs_.memory_overlap_loss);
  }

  double feed_step_cycles() const {
    const double moving = std::max(costs_.line_cycles * (rows_.received + columns_.received),
                                   costs_.request_cycles * (rows_.requested + columns_.requested));
    const double filling = costs_.empty_line_cycles * (rows_.empty + columns_.empty);
    const double beyond_k = 1 - static_cast<double>(problem_.k) / (common_.steps * config_.tile_k);
    const double tail = costs_.empty_slab_cycles * beyond_k * (config_.tile_m + config_.tile_n);
    return soft_max(step_slabs_ * (moving + filling + tail), costs_.producer_step_cycles,
                    costs_.memory_overlap_loss);
  }

  /// The shares of the rows' and the columns' loads that reach L2. Blocks that are launched
  /// together sit close, and their requests for one line are merged on the way.
  std::pair<double, double> unmerged_shares() const {
    const bool along_rows = config_.raster == Raster::m;
    const auto along = static_cast<double>((along_rows ? common_.rows : common_.columns).teams);
    const auto across = static_cast<double>((along_rows ? common_.columns : common_.rows).teams);
    const double near =
        std::clamp(costs_.merging_blocks / common_.cluster_size, 1.0, along * across);
    const double width = std::min({std::max<double>(work_.band, near / along), across, near});
    // Streams reach the same k at different times.
    const double skewed = streams() ? work_.shared_tiles / work_.tiles : 0;
    const auto share = [&](double merged) {
      return costs_.merged_load_share + 1 / merged +
             costs_.stream_skew_penalty * skewed * (1 - 1 / merged);
    };
    if (along_rows) return {share(width), share(near / width)};
    return {share(near / width), share(width)};
  }

  double l2_time() const {
    const auto [row_share, column_share] = unmerged_shares();
    const double lines = row_share * rows_.l2_lines * static_cast<double>(common_.columns.teams) +
                         column_share * columns_.l2_lines * static_cast<double>(common_.rows.teams);
    const double bytes = common_.matrices * common_.real_slabs * line_bytes * lines +
                         costs_.workspace_l2_weight * work_.reduction_bytes;
    return 1e-3 * bytes / (device_.rates.l2_gb_per_s * costs_.l2_share);
  }

  bool stores_straddle() const {
    return (problem_.n | (config_.swap_ab ? config_.tile_m : config_.tile_n)) % 64 != 0;
  }

  double dram_time() const {
    const double operands = input_bytes(problem_);
    const double read =
        operands + costs_.dram_reread_weight * std::max(0.0, common_.dram_read_bytes - operands);
    const double results = common_.written_bytes;
    const double absorbed = costs_.dram_absorbed_share * static_cast<double>(device_.l2_bytes);
    const bool along_n = (config_.raster == Raster::n) != config_.swap_ab;
    const double run =
        (config_.swap_ab ? config_.tile_m : config_.tile_n) * (along_n ? 8 : work_.band);
    const double write_weight = costs_.dram_write_weight + costs_.dram_scatter_penalty * 128 / run +
                                (stores_straddle() ? costs_.dram_straddle_penalty : 0);
    const double bytes = read * (1 + costs_.dram_short_run_penalty / step_slabs_) +
                         write_weight * results * results / (results + absorbed);
    return 1e-3 * bytes / (device_.rates.dram_gb_per_s * costs_.dram_share);
  }

  /// The clock falls as the chip draws more current, which adds time in proportion to the work.
  double droop() const {
    return costs_.shared_droop * common_.shared_read_bytes * cycle_ / (line_bytes * device_.sms);
  }

  /// Finishing and storing one tile.
  double store_cycles() const {
    const Resources& resources = work_.resources;
    const double results = config_.tile_m * config_.tile_n;
    const double bytes = common_.written_bytes / common_.blocks();
    double issue = 0;
    if (config_.store == StoreMethod::tma) {
      issue =
          costs_.tma_store_cycles_per_sum * results / 128 +
          costs_.store_tile_cycles * results / (resources.store_tile_m * resources.store_tile_n);
    } else {
      const double real = bytes / (results * kernel::size_of(output_type(problem_)));
      issue = results / 128 * (real + costs_.masked_store_share) *
              (config_.swap_ab ? costs_.transposed_store_cycles_per_sum
                               : costs_.direct_store_cycles_per_sum);
    }
    if (activation_of(problem_).is_costly()) {
      issue += costs_.gelu_cycles_per_sum * results / 128;
    }
    if (problem_.epilogue.bias) {
      issue += config_.swap_ab ? costs_.row_bias_cycles : costs_.column_bias_cycles;
    }
    const double draining = bytes / costs_.store_bytes_per_cycle *
                            (stores_straddle() ? 1 + costs_.store_straddle_penalty : 1);
    return soft_max(issue, draining, costs_.memory_overlap_loss);
  }

  /// How long a stage takes to go round: loaded, multiplied and released.
  double lap() const {
    return 1e-3 * device_.rates.dram_latency_ns * costs_.load_latencies +
           (clustered() ? cycle_ * costs_.multicast_latency_cycles : 0) +
           costs_.held_feeds * feed_step_ + costs_.held_steps * tensor_step_;
  }

  /// Adds `count` waves, in each of which so many clusters take so many steps.
  void add_waves(double count, double clusters, double steps, Prediction& prediction) const {
    const double share = streams() ? 1 / count : clusters / work_.units;
    const double blocks_per_sm = std::ceil(clusters / common_.spread_clusters);
    const bool flows = config_.persistent && work_.turns > 1;
    const double laps = std::max(0.0, steps - (flows ? 0 : config_.stages / 2.0)) / config_.stages;
    const Bounds wave{blocks_per_sm * steps * tensor_step_ + share * droop_,
                      blocks_per_sm * steps * feed_step_, laps * lap(), share * l2_, share * dram_};
    const double memory = soft_max(soft_max(wave.feed, wave.l2, costs_.memory_overlap_loss),
                                   soft_max(wave.latency, wave.dram, costs_.latency_overlap_loss),
                                   costs_.memory_overlap_loss);
    const double loop = soft_max(wave.tensor, memory, costs_.tensor_overlap_loss);
    const double turnovers = prediction.main_loop == 0 ? count - 1 : count;
    prediction.main_loop += count * loop;
    prediction.turnover += turnovers * turnover(loop, wave.tensor);
    prediction.bounds.add(count, wave);
  }

  /// What a wave adds to its main loop, if another follows.
  double turnover(double loop, double tensor) const {
    if (config_.schedule == Schedule::pingpong) {
      // One consumer stores while the other multiplies.
      return soft_max(costs_.pingpong_store_share * store_, loop, costs_.memory_overlap_loss) -
             loop + cycle_ * costs_.pingpong_turnover_cycles;
    }
    double pause = store_;
    if (config_.persistent) {
      pause += cycle_ * (costs_.cooperative_turnover_cycles +
                         (work_.stream_k ? costs_.stream_k_turnover_cycles : 0));
    } else {
      pause += cycle_ *
               (costs_.block_turnover_cycles + (clustered() ? costs_.cluster_turnover_cycles : 0));
      if (occupancy() == 1) return pause;
      pause *= costs_.paired_turnover_weight;
    }
    // Loads go on meanwhile: into the ring, or for the SM's other blocks.
    return std::max(tensor + pause - loop, costs_.unprefetched_share * pause);
  }

  double start() const {
    const double first_blocks =
        std::min<double>(work_.units, common_.spread_clusters * occupancy()) * common_.cluster_size;
    double cycles =
        costs_.stage_start_cycles * config_.stages + costs_.block_start_cycles * first_blocks;
    if (config_.schedule == Schedule::pingpong) cycles += costs_.pingpong_start_cycles;
    if (config_.schedule == Schedule::cooperative) cycles += costs_.cooperative_start_cycles;
    if (work_.stream_k) cycles += costs_.stream_k_start_cycles;
    if (clustered()) cycles += costs_.cluster_start_cycles;
    return costs_.launch_share * device_.rates.launch_us + cycle_ * cycles;
  }

  /// A tile's peers add their sums to the workspace one after another, behind a lock that a memset
  /// clears before each launch.
  double reduction() const {
    if (work_.shared_tiles == 0) return 0;
    const double pass = costs_.reduction_cycles + costs_.reduction_cycles_per_sum * sums();
    const double passes =
        (streams() ? 1 : work_.turns) + costs_.chained_peer_share * (work_.peers - 1);
    return costs_.workspace_reset_launches * device_.rates.launch_us + cycle_ * pass * passes;
  }

  const Problem& problem_;
  const Work& work_;
  const Config& config_ = work_.kernel.config;
  const Estimate& common_ = work_.estimate;
  const DeviceDescription& device_;
  const Costs& costs_;
  const double cycle_ = 1e-3 / device_.rates.clock_ghz;
  const double step_slabs_ = config_.tile_k * multiplied_bytes(problem_) / double{line_bytes};
  const Operand rows_ = operand(common_.rows, config_.swap_ab, config_.tile_m, config_.cluster_n);
  const Operand columns_ =
      operand(common_.columns, !config_.swap_ab, config_.tile_n, config_.cluster_m);
  const double tensor_step_ = cycle_ * tensor_step_cycles();
  const double feed_step_ = cycle_ * feed_step_cycles();
  // Of the whole launch.
  const double l2_ = l2_time();
  const double dram_ = dram_time();
  const double droop_ = droop();
  /// Of one tile.
  const double store_ = cycle_ * store_cycles();
};

}  // namespace

Prediction predict(const Problem& problem, const Work& work, const DeviceDescription& device,
                   const Costs& costs) {
  return Timeline(problem, work, device, costs).predict();
}

}  // namespace tilewise::gemm::cutlass
