#include "ops/gemm/triton/model.hpp"

#include <cmath>

namespace tilewise::gemm::triton {
namespace {

using kernel::line_bytes;

/// Times are in microseconds unless they are called cycles. A line is 128 bytes.
/// The same warps load and multiply, so limits overlap far worse than with TMA.
class Programs {
 public:
  Programs(const Problem& problem, const Candidate& candidate, const Work& work,
           const DeviceDescription& device, const Costs& costs)
      : problem_(problem), candidate_(candidate), work_(work), device_(device), costs_(costs) {}

  Prediction predict() const {
    const double first_wave = std::min<double>(common_.clusters, common_.resident_clusters);
    Prediction prediction{.start = costs_.launch_share * device_.rates.launch_us + prologue() +
                                   cycle_ * costs_.block_start_cycles * first_wave,
                          .store = store_};
    const double pause =
        cycle_ * costs_.block_turnover_cycles + prologue() + costs_.turnover_store_share * store_;
    const double skew = streams_straddle() ? 1 : 0;
    if (launch_.streams > 0) {
      const double sharing =
          work_.peers > 1 ? hand_in() + (gather() + store_) / work_.peers - store_ : 0;
      add_programs(launch_.streams,
                   {static_cast<double>(launch_.stream_steps), traffic(skew), pause + sharing},
                   prediction);
      prediction.reduction = reduction();
    }
    if (launch_.whole_tiles() > 0) {
      // They start as the streams end, which is not all at once.
      const double late = launch_.streams > 0 ? costs_.inherited_skew_share : 0;
      add_programs(launch_.whole_tiles(), {tile_steps_, traffic(late), pause}, prediction);
    }
    return prediction;
  }

 private:
  /// What one step's loads of an operand cost a block.
  struct Operand {
    double bytes = 0;
    double feed_cycles = 0;
    double write_cycles = 0;
    /// How much more its bytes cost L2 and DRAM for coming in short or unaligned runs.
    double l2_weight = 1;
    double dram_weight = 1;
  };

  /// What one block's step takes of L2 and of DRAM.
  struct Traffic {
    double l2 = 0;
    double dram = 0;
  };

  struct Program {
    double steps = 0;
    Traffic step;
    /// From its last step to the first of the program that takes its place.
    double pause = 0;
  };

  bool streams_straddle() const {
    return launch_.shared_tiles > 1 && launch_.tile_steps % launch_.stream_steps != 0;
  }

  double real_rows() const {
    return static_cast<double>(problem_.m) / static_cast<double>(common_.rows.teams);
  }

  Operand operand(const Side& side, int tile, bool along_k) const {
    const auto extent = static_cast<double>(side.extent);
    const double lines = tile * step_bytes_ / line_bytes;
    const double filled = std::min(1.0, extent / tile);
    const double runs_per_line = line_bytes / (along_k ? step_bytes_ : tile * element_);
    const double narrowness = std::max(0.0, runs_per_line - 1);
    const double straddling =
        (side.straddles_lines ? costs_.line_straddle_penalty * std::min(1.0, runs_per_line) : 0) +
        (side.straddles_sectors ? costs_.sector_straddle_penalty : 0);
    const double real_line =
        costs_.line_cycles * (1 + straddling) + costs_.run_cycles * runs_per_line;
    // A warp's copy is cheapest where it is a single run.
    double write = along_k ? costs_.shared_write_cycles : costs_.transposed_write_cycles;
    if (narrowness > 0)
      write = costs_.narrow_write_cycles * (1 + costs_.narrow_straddle_penalty * straddling);
    if (!along_k && runs_per_line <= 0.25) write = 0;
    return {
        .bytes = extent / static_cast<double>(side.teams) * static_cast<double>(problem_.k) *
                 element_ / tile_steps_,
        .feed_cycles = lines * std::lerp(costs_.masked_line_cycles, real_line, filled),
        .write_cycles = lines * write * (1 + costs_.straddled_write_share * straddling * filled),
        .l2_weight =
            1 + costs_.narrow_l2_penalty * narrowness + costs_.straddled_l2_share * straddling,
        .dram_weight =
            1 + costs_.dram_run_penalty * runs_per_line + costs_.narrow_dram_penalty * narrowness};
  }

  double multiplying() const {
    const double operations = 2.0 * candidate_.tile_m * candidate_.tile_n * candidate_.tile_k;
    const double rate = 2e6 / element_ * device_.rates.tensor_tflops / device_.sms;
    // Only Hopper has faster instructions than mma.sync.
    const bool slowed = !resources_.uses_wgmma && device_.compute_capability == 90;
    return operations / (rate * costs_.tensor_share) * (slowed ? 1 + costs_.mma_sync_penalty : 1);
  }

  /// What a step takes of the tensor cores, and of the shared memory that feeds them.
  double tensor_step() const {
    const double lines = common_.shared_read_bytes / (work_.tiles * tile_steps_ * line_bytes);
    const double reading =
        lines * (resources_.uses_wgmma ? costs_.shared_read_cycles : costs_.fragment_read_cycles);
    const double shared = cycle_ * (reading + a_.write_cycles + b_.write_cycles);
    const double spilling = costs_.spill_cycles * resources_.spilled_registers * candidate_.warps;
    return ops::smooth_max(costs_.shared_sharpness, {multiplying(), shared}) + cycle_ * spilling;
  }

  /// What a warp must do in turn between two steps' barriers.
  double own_step() const {
    if (resources_.uses_wgmma) {
      return cycle_ * (costs_.step_cycles + costs_.load_issue_cycles * resources_.loads) +
             costs_.wgmma_serial_share * multiplying();
    }
    return cycle_ * (costs_.mma_step_cycles + costs_.mma_load_issue_cycles * resources_.loads +
                     costs_.mma_chain_cycles * step_bytes_ / 32);
  }

  /// A step's loads are issued nearly `stages` − 1 steps before they are needed.
  double latency_step() const {
    const double missing = std::sqrt(1 - common_.l2_hit_rate());
    const double latency = 1e-3 * (costs_.l2_latencies * device_.rates.l2_latency_ns +
                                   costs_.dram_latencies * device_.rates.dram_latency_ns * missing);
    if (!resources_.pipelined) return latency + feed_step_ + own_step_ + tensor_step_;
    const double held = resources_.uses_wgmma ? costs_.held_steps : costs_.mma_held_steps;
    const double lead = candidate_.stages - 1 - held / (1 + held);
    return (latency + costs_.held_feeds * feed_step_) / lead +
           (candidate_.stages == 2 ? costs_.two_stage_share * tensor_step_ : 0);
  }

  /// With a `skew` of 1, blocks that share an operand reach the same k at different times.
  Traffic traffic(double skew) const {
    const double steps = work_.tiles * tile_steps_;
    const auto rows = static_cast<double>(common_.rows.teams);
    const auto columns = static_cast<double>(common_.columns.teams);
    // Neighbouring SMs that ask for a line together are answered once.
    const double near = std::min(1 + costs_.merging_blocks, work_.tiles);
    const double tall = std::min({static_cast<double>(candidate_.group_m), rows, near});
    const double wide = std::min(near / tall, columns);
    const double l2 = a_.bytes * a_.l2_weight * (1 + costs_.unmerged_penalty / wide) +
                      b_.bytes * b_.l2_weight * (1 + costs_.unmerged_penalty / tall) +
                      skew * costs_.skew_penalty * (a_.bytes + b_.bytes) +
                      costs_.part_l2_weight * work_.part_bytes / steps;

    const auto capacity = static_cast<double>(device_.l2_bytes);
    const double a_once = a_.bytes / columns;
    const double b_once = b_.bytes / rows;
    const double weight = (a_once * a_.dram_weight + b_once * b_.dram_weight) / (a_once + b_once);
    const double results = common_.written_bytes + costs_.part_dram_weight * work_.part_bytes;
    const double written = results * results / (results + costs_.dram_absorbed_share * capacity);
    const double dram =
        (weight * common_.dram_read_bytes + costs_.dram_write_weight * written) / steps;
    return {1e-3 * l2 / (device_.rates.l2_gb_per_s * costs_.l2_share),
            1e-3 * dram / (device_.rates.dram_gb_per_s * costs_.dram_share)};
  }

  /// From a program's start until its first step's operands arrive.
  double prologue() const {
    const double ahead = resources_.pipelined ? candidate_.stages - 1 : 0;
    const double per_load = costs_.address_cycles + costs_.prologue_load_cycles * ahead;
    return cycle_ * (costs_.prologue_cycles + costs_.warp_start_cycles * candidate_.warps +
                     per_load * resources_.loads +
                     (candidate_.shares_k() ? costs_.shared_k_cycles : 0)) +
           costs_.ring_fill_share * ahead * feed_step_;
  }

  double store() const {
    const double bytes = common_.written_bytes / work_.tiles *
                         (problem_.n % 64 != 0 ? 1 + costs_.store_straddle_penalty : 1);
    return cycle_ * (costs_.store_cycles + bytes / costs_.store_bytes_per_cycle);
  }

  /// A program writes its part of a tile, and announces it.
  double hand_in() const {
    const double bytes = 4 * real_rows() * candidate_.tile_n;
    return cycle_ * (costs_.arrival_cycles + costs_.part_cycles_per_sum * resources_.accumulators +
                     bytes / costs_.part_bytes_per_cycle);
  }

  /// The last program of a tile reads all the parts, 64 sums a thread at a time.
  double gather() const {
    const double sums = resources_.accumulators;
    const double rounds = std::ceil(work_.peers / std::clamp(64 / sums, 1.0, 8.0)) *
                          std::ceil(sums / 64 * real_rows() / candidate_.tile_m);
    const double bytes = 4 * work_.peers * real_rows() * candidate_.tile_n;
    return cycle_ * (costs_.gather_cycles * rounds + bytes / costs_.gather_bytes_per_cycle);
  }

  double reduction() const {
    if (work_.peers == 1) return 0;
    const double crowd =
        std::min<double>(common_.blocks_per_sm, ceil_div(launch_.streams, device_.sms));
    // A stream that runs on into another tile hands in its part, and starts again.
    return (hand_in() + gather()) * (1 + costs_.crowded_reduction_share * (crowd - 1)) +
           (streams_straddle() ? prologue() + hand_in() : 0);
  }

  void add_programs(std::int64_t count, const Program& program, Prediction& prediction) const {
    const std::int64_t full = (count - 1) / common_.resident_clusters;
    if (full > 0)
      add_waves(static_cast<double>(full), common_.resident_clusters, program, prediction);
    add_waves(1, static_cast<double>(count - full * common_.resident_clusters), program,
              prediction);
  }

  /// What a wave of so many programs would take, if each resource were its only limit.
  Bounds bounds_of(double programs, const Program& program) const {
    const double steps = program.steps;
    const double blocks = std::ceil(programs / device_.sms);
    const double dram = programs * steps * program.step.dram;
    // The clock falls as the chip draws more current.
    const double droop = costs_.tensor_droop * programs / device_.sms * steps * multiplying() +
                         costs_.dram_droop * dram;
    const double ahead =
        resources_.pipelined ? costs_.prefilled_share * (candidate_.stages - 1) : 0;
    return {.tensor = steps * ops::smooth_max(costs_.issue_sharpness,
                                              {blocks * tensor_step_, own_step_}) +
                      droop,
            .feed = blocks * steps * feed_step_,
            .latency = std::max(0.0, steps - ahead) * latency_step(),
            .l2 = programs * steps * program.step.l2,
            .dram = dram};
  }

  void add_waves(double count, double programs, const Program& program,
                 Prediction& prediction) const {
    const Bounds wave = bounds_of(programs, program);
    const double memory = ops::smooth_max(costs_.memory_sharpness, {wave.feed, wave.l2, wave.dram});
    const double busy = ops::smooth_max(costs_.loop_sharpness, {wave.tensor, memory});
    const bool is_first = prediction.main_loop == 0;
    if (is_first) {
      prediction.store +=
          costs_.crowded_store_share * (std::ceil(programs / device_.sms) - 1) * store_;
    }
    prediction.turnover += (is_first ? count - 1 : count) * program.pause;
    prediction.main_loop += count * ops::smooth_max(costs_.latency_sharpness, {busy, wave.latency});
    prediction.bounds.add(count, wave);
  }

  const Problem& problem_;
  const Candidate& candidate_;
  const Work& work_;
  const Launch& launch_ = work_.launch;
  const Estimate& common_ = work_.common;
  const Resources& resources_ = work_.resources;
  const DeviceDescription& device_;
  const Costs& costs_;
  const double cycle_ = 1e-3 / device_.rates.clock_ghz;
  const double element_ = multiplied_bytes(problem_);
  const double step_bytes_ = element_ * candidate_.tile_k;
  const double tile_steps_ = std::ceil(static_cast<double>(problem_.k) / candidate_.tile_k);
  const Operand a_ = operand(common_.rows, candidate_.tile_m, problem_.a_layout == Layout::row);
  const Operand b_ = operand(common_.columns, candidate_.tile_n, problem_.b_layout == Layout::col);
  // Of one block's step.
  const double tensor_step_ = tensor_step();
  const double feed_step_ = cycle_ * (a_.feed_cycles + b_.feed_cycles);
  const double own_step_ = own_step();
  /// Of one tile.
  const double store_ = store();
};

}  // namespace

Prediction predict(const Problem& problem, const Candidate& candidate, const Work& work,
                   const DeviceDescription& device, const Costs& costs) {
  return Programs(problem, candidate, work, device, costs).predict();
}

}  // namespace tilewise::gemm::triton
