#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "ops/triton_ir/choice.hpp"

namespace tilewise::triton_ir {
namespace {

using ops::labelled;

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  return bytes < 0x1p20 ? fmt::format("{:.1f} KiB", bytes / 0x1p10)
                        : fmt::format("{:.1f} MiB", bytes / 0x1p20);
}

double percent(double part, double whole) {
  return whole > 0 ? 100 * std::min(1.0, part / whole) : 0;
}

std::vector<std::size_t> limits_by_time(const Limits& limits) {
  return ops::places_by(std::size(named_limits),
                        [&](std::size_t i) { return -(limits.*named_limits[i].member); });
}

std::string_view bound_by(const Forecast& forecast) {
  return forecast.running < forecast.launch ? "launch latency"
                                            : named_limits[limits_by_time(forecast.limits)[0]].name;
}

std::string chief_limits(const Limits& limits) {
  const std::vector<std::size_t> order = limits_by_time(limits);
  std::vector<std::string> parts;
  for (const std::size_t i : std::span(order).first(4)) {
    parts.push_back(fmt::format("{} {:.2f}", named_limits[i].name, limits.*named_limits[i].member));
  }
  return join(parts, ", ") + " µs";
}

std::string why_behind(const Configuration& rival, const Configuration& pick,
                       const DeviceDescription& device) {
  const Occupancy occupancy(rival, device);
  if (occupancy.blocks_per_sm == 0)
    return fmt::format("it seems not to fit in {}", occupancy.limit);
  const Forecast theirs = forecast(rival, device);
  const Forecast ours = forecast(pick, device);
  const double ratio = theirs.total() / ours.total();
  if (std::abs(ratio - 1) < 0.002) return "a tie";
  if (ratio < 1) return "faster by the analytical model, but not chosen";
  if (occupancy.spilled_registers > Occupancy(pick, device).spilled_registers) {
    return fmt::format("it spills about {:.0f} registers", occupancy.spilled_registers);
  }
  // A resource that is far from being the limit hardly counts, however much it grows.
  const auto growth = [&](const NamedLimit& limit) {
    const double time = theirs.limits.*limit.member;
    return (time - ours.limits.*limit.member) * time;
  };
  const NamedLimit& worst = *std::ranges::max_element(named_limits, {}, growth);
  if (growth(worst) <= 0) return "its programs fill the SMs less evenly";
  return fmt::format("{} +{:.2f} µs", worst.name,
                     theirs.limits.*worst.member - ours.limits.*worst.member);
}

}  // namespace

std::string explain_counts(const Configuration& configuration, const DeviceDescription& device) {
  const Counts& counts = configuration.counts;
  const Occupancy occupancy(configuration, device);
  const double moved = counts.loaded_bytes + counts.stored_bytes;
  std::string text = labelled(
      "programs", fmt::format("{:.0f} in {:.2f} waves; {} to an SM, limited by {}", counts.programs,
                              occupancy.waves, occupancy.blocks_per_sm, occupancy.limit));
  text += labelled("resources",
                   fmt::format("about {:.0f} registers, {:.0f} spilled; {} of shared memory",
                               occupancy.registers, occupancy.spilled_registers,
                               bytes_text(counts.shared_bytes)));
  text +=
      labelled("a program",
               fmt::format("{:.0f} loop trips, {:.0f} reductions, {:.0f} barriers; loads {} and "
                           "stores {}",
                           counts.loop_trips, counts.reductions, counts.barriers,
                           bytes_text(counts.loaded_bytes), bytes_text(counts.stored_bytes)));
  text += labelled(
      "accesses",
      fmt::format("{:.0f}% unmasked, using {:.0f}% of their sectors; {:.0f}% of loads pipelined",
                  percent(moved, counts.tile_bytes),
                  percent(moved, counts.loaded_sector_bytes + counts.stored_sector_bytes),
                  percent(counts.pipelined_bytes, counts.loaded_bytes)));
  if (counts.dots > 0) {
    const char* unit = counts.wgmma_operations > counts.mma_operations ? "wgmma"
                       : counts.mma_operations > 0                     ? "mma.sync"
                                                                       : "FMA";
    text += labelled("dots", fmt::format("{:.0f}, chiefly {}x{}x{} by {}", counts.dots,
                                         counts.dot_m, counts.dot_n, counts.dot_k, unit));
  }
  if (counts.guessed > 0) text += labelled("guessed", "a loop or a branch that depends on data");
  return text;
}

std::string Choice::explain(std::size_t pick, std::span<const std::string> names) const {
  constexpr std::size_t most_runners_up = 4;
  const Forecast ours = forecast(at(pick), device_);
  std::string text = labelled("pick", names[pick]);
  text += labelled("predicted", fmt::format("{:.2f} µs on {}, bound by {}", ours.total(),
                                            device_.name, bound_by(ours)));
  text += labelled("limits", chief_limits(ours.limits));
  text += explain_counts(at(pick), device_);
  text += labelled("selector", account_);
  std::size_t shown = 0;
  for (const std::size_t rival : order_) {
    if (rival == pick || shown == most_runners_up) continue;
    text += labelled(shown++ == 0 ? "runners-up" : "", names[rival]);
    text += labelled("", fmt::format("  {:.2f} µs: {}", microseconds(rival),
                                     why_behind(at(rival), at(pick), device_)));
  }
  return text;
}

}  // namespace tilewise::triton_ir
