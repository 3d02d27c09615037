#include "ops/triton_ir/features.hpp"

#include <cmath>

namespace tilewise::triton_ir {
namespace {

constexpr std::size_t structural_count = 9;

struct Judged {
  const Configuration& configuration;
  Occupancy occupancy;
  Forecast forecast;
};

double log_ratio(double a, double b) { return std::log2((a + 1e-3) / (b + 1e-3)); }
double log_count(double count) { return std::log2(1 + count); }
double share_of(double part, double whole) { return std::min(1.0, part / std::max(whole, 1e-9)); }

/// These call `put` with each name and value, in the same order for any input.
template <typename Put>
void put_structural(const Configuration& one, double bytes, const Put& put) {
  double product = 0;
  double least = one.settings.empty() ? 0 : HUGE_VAL;
  double most = 0;
  for (const int setting : one.settings) {
    const double size = std::log2(std::max(setting, 1));
    product += size;
    least = std::min(least, size);
    most = std::max(most, size);
  }
  put("bytes", log_count(bytes));
  put("warps", std::log2(one.warps));
  put("stages", one.stages);
  put("ctas", one.ctas);
  put("register_limit", one.register_limit);
  put("settings_product", product);
  put("least_setting", least);
  put("greatest_setting", most);
  put("programs", log_count(one.counts.programs));
}

template <typename Put>
void put_hardware(const Judged& one, const DeviceDescription& device, const Put& put) {
  const Counts& counts = one.configuration.counts;
  const Occupancy& occupancy = one.occupancy;
  const double warps = one.configuration.warps;
  const double moved = counts.loaded_bytes + counts.stored_bytes;
  const double sectors = counts.loaded_sector_bytes + counts.stored_sector_bytes;
  const double trips = std::max(counts.loop_trips, 1.0);
  const double resident = std::min<double>(occupancy.blocks_per_sm, counts.programs / device.sms);
  put("waves", std::log2(occupancy.waves + 1e-3));
  put("wave_fill", share_of(occupancy.waves, std::ceil(occupancy.waves)));
  put("sm_fill", share_of(counts.programs / device.sms, std::ceil(counts.programs / device.sms)));
  put("resident_blocks", log_count(resident));
  put("resident_warps", log_count(resident * warps));
  put("registers", std::log2(counts.registers + 1));
  put("live_share", share_of(counts.live_registers, 2 * occupancy.registers));
  put("block_registers", log_count(counts.registers * warps));
  put("spilled_registers", log_count(occupancy.spilled_registers));
  put("shared_share", counts.shared_bytes / device.shared_bytes_per_sm);
  put("imbalance", std::log2(std::max(counts.imbalance, 1.0)));
  put("loop_trips", log_count(counts.loop_trips));
  put("code_instructions", log_count(counts.code_instructions));
  put("wait_share", share_of(counts.pipelined_waits, trips));
  put("unrolled_share", share_of(counts.unrolled_waits, counts.load_waits));
  put("shallow_share", share_of(counts.shallow_waits, trips));
  put("trip_instructions", log_count(counts.instructions / trips));
  put("trip_barriers", log_count(counts.barriers / trips));
  put("trip_conversions", log_count(counts.conversions / trips));
  put("trip_reductions", log_count(counts.reductions / trips));
  put("trip_dots", log_count(counts.dots / trips));
  put("thread_bytes", log_count(counts.tile_bytes / (32 * warps * trips)));
  put("access_bytes",
      log_count(counts.tile_bytes / (32 * warps * (counts.memory_instructions + 1e-9))));
  put("bytes_in_flight", log_count(resident * counts.loaded_bytes /
                                   std::max(counts.load_waits + counts.pipelined_waits, 1.0)));
  put("unmasked_share", share_of(moved, counts.tile_bytes));
  put("sector_use", share_of(moved, sectors));
  put("line_use", share_of(moved, 128 * counts.lines));
  put("requests_per_line", log_ratio(counts.requested_lines + 1, counts.lines + 1));
  put("restored_share", log_ratio(sectors + counts.restored_bytes, sectors));
  put("stored_share", share_of(counts.stored_bytes, moved));
  put("atomic_share", share_of(counts.atomic_bytes, moved));
  put("pipelined_share", share_of(counts.pipelined_bytes, counts.loaded_bytes));
  put("descriptor_share", share_of(counts.descriptor_bytes, moved));
  put("rereads", log_ratio(counts.programs * counts.loaded_sector_bytes, counts.read_footprint));
  put("wgmma_share",
      share_of(counts.wgmma_operations, counts.wgmma_operations + counts.mma_operations));
  put("dot_repeats",
      log_ratio(counts.wgmma_operations + counts.mma_operations + 1, counts.dot_operations + 1));
  put("dot_m", log_count(counts.dot_m));
  put("dot_n", log_count(counts.dot_n));
  put("dot_k", log_count(counts.dot_k));
  put("predicted_time", std::log2(one.forecast.total()));
}

template <typename Put>
void put_all(const Judged& one, const Judged& favourite, double bytes,
             const DeviceDescription& device, const Put& put) {
  const auto plain = [&](std::string_view name, double value) { put("", name, value); };
  put_structural(one.configuration, bytes, plain);
  put_hardware(one, device, plain);
  const double least = favourite.forecast.total();
  // Spills make the greatest slowdowns huge, and the small ones decide.
  const double slowdown = log_ratio(one.forecast.total(), least);
  plain("slowdown", slowdown);
  plain("near_slowdown", std::clamp(slowdown, 0.0, 0.3));
  plain("middle_slowdown", std::clamp(slowdown, 0.0, 1.0));
  plain("root_slowdown", std::sqrt(std::max(slowdown, 0.0)));
  for (const auto& [key, name, member] : named_limits) {
    put("limit_", key, log_count(one.forecast.limits.*member / least));
  }
  const Configuration& ours = one.configuration;
  const Configuration& theirs = favourite.configuration;
  put("more_", "warps", log_ratio(ours.warps, theirs.warps));
  put("more_", "programs", log_ratio(ours.counts.programs, theirs.counts.programs));
  put("more_", "registers", log_ratio(ours.counts.registers, theirs.counts.registers));
  put("more_", "shared_bytes",
      log_ratio(ours.counts.shared_bytes + 1024, theirs.counts.shared_bytes + 1024));
}

Judged judge(const Configuration& configuration, const DeviceDescription& device) {
  return {configuration, {configuration, device}, forecast(configuration, device)};
}

}  // namespace

std::span<const std::string_view> feature_names(ranking::FeatureSet set) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    const Configuration any;
    const DeviceDescription& device = known_devices().front();
    const Judged judged = judge(any, device);
    put_all(judged, judged, 0, device, [&](std::string_view prefix, std::string_view name, double) {
      all.push_back(std::string(prefix).append(name));
    });
    return all;
  }();
  static const std::vector<std::string_view> views(names.begin(), names.end());
  return std::span(views).first(set == ranking::FeatureSet::structural ? structural_count
                                                                       : views.size());
}

std::vector<std::vector<float>> features_of(std::span<const Configuration> all, double bytes,
                                            const DeviceDescription& device) {
  std::vector<Judged> judged;
  for (const Configuration& one : all) judged.push_back(judge(one, device));
  const auto favourite = std::ranges::min_element(judged, {}, [](const Judged& one) {
    return std::pair(one.occupancy.blocks_per_sm == 0, one.forecast.total());
  });
  std::vector<std::vector<float>> rows;
  for (const Judged& one : judged) {
    std::vector<float>& row = rows.emplace_back();
    put_all(one, *favourite, bytes, device,
            [&](std::string_view, std::string_view, double value) { row.push_back(value); });
  }
  return rows;
}

}  // namespace tilewise::triton_ir
