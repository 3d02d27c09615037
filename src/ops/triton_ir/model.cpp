#include "ops/triton_ir/model.hpp"

#include <cmath>

namespace tilewise::triton_ir {
namespace {

constexpr double registers_per_sm = 65536;

double most_registers(const Configuration& configuration) {
  return std::min(
      {255.0, registers_per_sm / (32 * configuration.warps), 1.0 * configuration.register_limit});
}

/// An SM runs its programs in waves. Each wave takes what its programs need of the busiest
/// resource, or what one program needs from start to end if that is longer. Times are in an SM's
/// cycles.
class Waves {
 public:
  Waves(const Configuration& configuration, const DeviceDescription& device, const Costs& costs)
      : configuration_(configuration), device_(device), costs_(costs) {}

  Forecast predict() const {
    const Limits one = demand();
    const double busy = ops::smooth_max(1 + 2.8 * costs_.sm_sharpness,
                                        {one.tensor, one.issue, one.special, one.shared, one.l1});
    const double shared_by_all = ops::smooth_max(4, {one.l2, one.dram, one.dispatch});
    const double alone = std::max(time_alone(one, busy), busy);
    const auto wave = [&](double programs) {
      // One program's own needs are part of its time alone, so only the others add to that.
      const double sharpness = 1 + 0.43 * costs_.wave_sharpness;
      const double crowd = std::pow(std::ceil(programs / device_.sms), sharpness) - 1;
      const double on_sm =
          ops::smooth_max(sharpness, {alone, busy * std::pow(crowd, 1 / sharpness)});
      return ops::smooth_max(1 + 1.5 * costs_.memory_sharpness, {on_sm, programs * shared_by_all});
    };
    const double full = std::max(0.0, std::ceil(occupancy_.waves) - 1);
    double cycles = full * wave(slots_) + wave(std::max(1.0, counts_.programs - full * slots_));
    // Programs drift out of step, which blurs the waves.
    const double drift = 1.3 * costs_.drift / (1 + 1.3 * costs_.drift);
    if (full > 0) cycles = std::lerp(cycles, occupancy_.waves * wave(slots_), drift);
    // The longest program may start last, and then runs nearly alone.
    cycles += costs_.straggling * (counts_.imbalance - 1) * alone;
    cycles += 1.6 * costs_.fetch * counts_.code_instructions;
    // Clusters divide a program among blocks, which is not modelled and seldom pays.
    if (configuration_.ctas > 1) cycles *= 1 + 0.25 * costs_.cluster;
    return {in_all(one, full + 1), costs_.launch_share * (3 + 2 * device_.rates.launch_us),
            cycles / cycles_per_us_};
  }

 private:
  /// The registers are only an estimate, so the cost of spills sets in a little before the limit.
  double spill_accesses() const {
    const double doubt = 16 * costs_.register_doubt;
    const double excess = (counts_.registers - most_registers(configuration_)) / doubt;
    const double spilled = std::max(excess, 0.0) + std::log1p(std::exp(-std::abs(excess)));
    // What dots need at once can't be computed again or streamed.
    const double forced =
        counts_.dots > 0 ? counts_.live_registers + 16 - most_registers(configuration_) : 0;
    return 2.5 * (doubt * spilled + costs_.forced_spill * std::max(forced, 0.0)) *
           (costs_.spill + costs_.looped_spill * counts_.loop_trips);
  }

  /// A launch first drives out what earlier ones left unwritten in L2. Rereads miss L2 only if the
  /// data outgrow it, and then seldom: resident programs share tiles.
  double dram_bytes() const {
    const double half_of_l2 = 0.5 * static_cast<double>(device_.l2_bytes);
    double footprint = counts_.read_footprint + counts_.written_footprint;
    footprint += 0.4 * costs_.eviction * std::min(footprint, half_of_l2);
    const double rereads = counts_.programs * counts_.loaded_sector_bytes - counts_.read_footprint;
    const double excess = 1 - half_of_l2 / std::max(footprint, 1.0);
    // A second pass over a program's own data hits only if all the resident programs' data fit.
    const double resident =
        counts_.read_footprint * std::min(1.0, slots_ / std::max(counts_.programs, 1.0));
    const double crowded = 1 - 0.5 * costs_.l2_room * half_of_l2 / std::max(resident, 1.0);
    return footprint + costs_.reread * 0.02 * std::max(rereads, 0.0) * std::max(excess, 0.0) +
           0.5 * costs_.second_pass * std::clamp(rereads, 0.0, counts_.read_footprint) *
               std::max(crowded, 0.0);
  }

  /// The cycles that a program waits for loads: those that stop it, and those that run ahead.
  std::pair<double, double> waits() const {
    const Rates& rates = device_.rates;
    const double missing = std::min(1.0, dram_ / std::max(sectors_, 1.0));
    const double latency =
        rates.clock_ghz * (2 * rates.l2_latency_ns + rates.dram_latency_ns * std::sqrt(missing));
    const double neighbours = std::min<double>(counts_.programs, device_.sms);
    const double transfer =
        0.02 * costs_.transfer * sectors_ +
        0.18 * costs_.dram_transfer * neighbours * dram_ * rates.clock_ghz / rates.dram_gb_per_s;
    const double ahead =
        std::min(1.0, counts_.pipelined_bytes / std::max(counts_.loaded_bytes, 1.0));
    const double per_trip =
        std::min(1.0, counts_.pipelined_waits / std::max(counts_.loop_trips, 1.0));
    const double stops = counts_.load_waits + 0.5 * costs_.shallow_wait * counts_.shallow_waits -
                         counts_.unrolled_waits * costs_.unrolling / (1 + costs_.unrolling);
    return {0.3 * costs_.load_wait * latency * stops + transfer * (1 - ahead),
            1.3 * (costs_.pipelined_wait * latency * counts_.pipelined_waits +
                   costs_.pipelined_transfer * transfer * ahead * per_trip)};
  }

  /// What one program takes of an SM's resources, and of those that all the SMs share.
  Limits demand() const {
    const Rates& rates = device_.rates;
    const double warps = configuration_.warps;
    const double operations_per_cycle = 1.3e6 * rates.tensor_tflops / cycles_per_us_ / device_.sms;
    // Only Hopper has faster instructions than mma.sync.
    const double mma_slowness = device_.compute_capability == 90 ? 1.5 * costs_.mma : 1;
    const double spills = 2 * spill_accesses();
    const double instructions =
        counts_.instructions + 0.6 * costs_.indexing * counts_.index_instructions + spills;
    const double barrier = 35 * costs_.barrier + 3.5 * costs_.barrier_warp * (warps - 1);
    const auto [exposed, pipelined] = waits();
    return {.tensor =
                (costs_.wgmma * counts_.wgmma_operations + mma_slowness * counts_.mma_operations) /
                operations_per_cycle,
            .issue = 0.35 * costs_.issue * instructions * warps / 4 + 4 * costs_.warp_start * warps,
            .special = 4.2 * costs_.special * counts_.special_instructions * warps,
            .shared = 1.08 * costs_.shared * counts_.shared_traffic / 128 +
                      costs_.shuffle_issue * counts_.shuffles * warps,
            .l1 = 0.5 * costs_.line * (counts_.lines + sectors_ / 128) +
                  0.3 * costs_.request * counts_.requested_lines +
                  0.5 * costs_.access * (counts_.memory_instructions + spills) * warps,
            .l2 = (0.29 * costs_.l2 * sectors_ + costs_.restore * counts_.restored_bytes) *
                  rates.clock_ghz / rates.l2_gb_per_s,
            .dram = 1.4 * costs_.dram * dram_ * rates.clock_ghz / rates.dram_gb_per_s,
            .load_latency = exposed + pipelined,
            .program_latency =
                700 * costs_.program_start + 0.5 * costs_.warp_step * instructions +
                3.3 * costs_.chained_step * counts_.chained_steps +
                3.6 * costs_.access_step * (counts_.memory_instructions + spills) +
                barrier * counts_.barriers + 20 * costs_.conversion * counts_.conversions +
                22 * costs_.shuffle * counts_.shuffle_steps + 45 * costs_.dot_wait * counts_.dots,
            .dispatch = 1.1 * costs_.dispatch};
  }

  /// Pipelined loads overlap the rest. Other loads hold the whole program up.
  double time_alone(const Limits& one, double busy) const {
    const auto [exposed, pipelined] = waits();
    // A warp has only its own quarter of the SM's tensor cores.
    const double tensor = one.tensor * std::max(1.0, 4.0 / configuration_.warps);
    const double work =
        ops::smooth_max(1 + 0.35 * costs_.program_sharpness,
                        {one.program_latency, 0.85 * costs_.own_share * busy, tensor});
    return exposed + ops::smooth_max(4.6, {work, pipelined});
  }

  Limits in_all(const Limits& one, double waves) const {
    const double per_sm = std::ceil(counts_.programs / device_.sms) / cycles_per_us_;
    const double all = counts_.programs / cycles_per_us_;
    return {.tensor = per_sm * one.tensor,
            .issue = per_sm * one.issue,
            .special = per_sm * one.special,
            .shared = per_sm * one.shared,
            .l1 = per_sm * one.l1,
            .l2 = all * one.l2,
            .dram = all * one.dram,
            .load_latency = waves * one.load_latency / cycles_per_us_,
            .program_latency = waves * one.program_latency / cycles_per_us_,
            .dispatch = all * one.dispatch};
  }

  const Configuration& configuration_;
  const DeviceDescription& device_;
  const Costs& costs_;
  const Counts& counts_ = configuration_.counts;
  const Occupancy occupancy_{configuration_, device_};
  const double slots_ = device_.sms * std::max(occupancy_.blocks_per_sm, 1);
  const double cycles_per_us_ = 1e3 * device_.rates.clock_ghz;
  /// A program's bytes through L2, and from DRAM.
  const double sectors_ = counts_.loaded_sector_bytes + costs_.store * counts_.stored_sector_bytes +
                          5 * costs_.atomic * counts_.atomic_bytes;
  const double dram_ = dram_bytes() / std::max(counts_.programs, 1.0);
};

}  // namespace

Occupancy::Occupancy(const Configuration& configuration, const DeviceDescription& device) {
  const Counts& counts = configuration.counts;
  const int warps = configuration.warps;
  registers = std::max(1.0, std::min(counts.registers, most_registers(configuration)));
  spilled_registers = std::max(0.0, counts.registers - registers);
  const bool data_centre = device.compute_capability % 10 == 0 && device.compute_capability < 120;
  // Each of an SM's four schedulers has a quarter of its registers, and CUDA keeps 1 KiB a block.
  const double warps_by_registers =
      4 * std::floor(registers_per_sm / 4 / (256 * std::ceil(registers / 8)));
  const std::pair<double, std::string_view> limits[] = {
      {std::min((data_centre ? 64 : 48) / warps, data_centre ? 32 : 16), "threads"},
      {std::floor(warps_by_registers / warps), "registers"},
      {std::floor(device.shared_bytes_per_sm / (counts.shared_bytes + 1024)), "shared memory"}};
  const auto [blocks, name] =
      *std::ranges::min_element(limits, {}, [](auto one) { return one.first; });
  blocks_per_sm = static_cast<int>(blocks);
  limit = name;
  waves = counts.programs / (device.sms * std::max(blocks_per_sm, 1));
}

Forecast forecast(const Configuration& configuration, const DeviceDescription& device,
                  const Costs& costs) {
  return Waves(configuration, device, costs).predict();
}

}  // namespace tilewise::triton_ir
