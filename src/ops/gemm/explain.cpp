#include "ops/gemm/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "ops/gemm/names.hpp"

namespace tilewise::selection {
namespace {

using NamedTime = std::pair<std::string_view, double>;

std::array<NamedTime, 5> named_bounds(const Bounds& bounds) {
  return {{{"tensor cores", bounds.tensor},
           {"SM feed", bounds.feed},
           {"load latency", bounds.latency},
           {"L2", bounds.l2},
           {"DRAM", bounds.dram}}};
}

std::array<NamedTime, 5> named_phases(const Prediction& prediction) {
  return {{{"start", prediction.start},
           {"main loop", prediction.main_loop},
           {"between tiles", prediction.turnover},
           {"reduction", prediction.reduction},
           {"store", prediction.store}}};
}

std::string list_times(std::span<const NamedTime> times) {
  std::string text;
  for (const auto& [name, microseconds] : times) {
    if (microseconds > 0)
      text += fmt::format("{}{} {:.2f}", text.empty() ? "" : ", ", name, microseconds);
  }
  return text + " µs";
}

std::string mebibytes(double bytes) { return fmt::format("{:.2f} MiB", bytes / (1 << 20)); }

/// Names the phase that grows most and, in the main loop, the resource.
std::string why_slower(const Scored& rival, const Scored& pick) {
  if (rival.microseconds() < pick.microseconds() - 0.005) {
    return "faster by the analytical model, but ranked lower";
  }
  const auto worst_growth = [](const auto& theirs, const auto& ours, auto weight) {
    std::size_t worst = 0;
    const auto growth = [&](std::size_t i) {
      return (theirs[i].second - ours[i].second) * weight(theirs[i].second);
    };
    for (std::size_t i = 1; i < theirs.size(); ++i) {
      if (growth(i) > growth(worst)) worst = i;
    }
    return NamedTime{theirs[worst].first, theirs[worst].second - ours[worst].second};
  };
  const auto [phase, more] = worst_growth(
      named_phases(rival.prediction), named_phases(pick.prediction), [](double) { return 1.0; });
  if (more < 0.005) return "a tie";
  std::string reason = fmt::format("{} +{:.2f} µs", phase, more);
  if (phase != "main loop") return reason;
  // A resource that is far from being the limit hardly counts, however much it grows.
  const auto [resource, busier] =
      worst_growth(named_bounds(rival.prediction.bounds), named_bounds(pick.prediction.bounds),
                   [](double time) { return time * time; });
  return busier < 0.005 ? reason + ", from its first and last steps"
                        : reason + fmt::format(", from {}", resource);
}

bool same_tiles(const Config& a, const Config& b) {
  return a.swap_ab == b.swap_ab && a.tile_m == b.tile_m && a.tile_n == b.tile_n &&
         a.split_k == b.split_k;
}

}  // namespace

std::string_view bound_of(const Prediction& prediction) {
  const auto [name, time] =
      std::ranges::max(named_bounds(prediction.bounds), {}, &NamedTime::second);
  return time < prediction.start ? "launch latency" : name;
}

std::string labelled(std::string_view label, std::string_view content) {
  return fmt::format("  {:<11}{}\n", label, content);
}

std::string explain_pick(const gemm::Workload& workload, const DeviceDescription& device,
                         const Contender& contender) {
  const Scored& pick = contender.scored;
  const Estimate& estimate = pick.estimate;
  std::string text = fmt::format("{} on {} ({} rates)\n", gemm::describe(workload.problem),
                                 device.name, device.measured ? "measured" : "datasheet");
  const auto line = [&](std::string_view label, const std::string& content) {
    text += labelled(label, content);
  };
  line("pick", contender.name);
  line("predicted", fmt::format("{:.2f} µs, {:.0f} TFLOP/s, bound by {}", pick.microseconds(),
                                1e-6 * gemm::operations(workload.problem) / pick.microseconds(),
                                bound_of(pick.prediction)));
  line("phases", list_times(named_phases(pick.prediction)));
  line("limits", list_times(named_bounds(pick.prediction.bounds)));
  line("occupancy",
       fmt::format(
           "{} threads and {} KiB of shared memory a block; {} an SM, {} at once in clusters of {}",
           pick.kernel.threads, pick.kernel.shared_bytes / 1024, estimate.blocks_per_sm,
           estimate.resident_clusters * estimate.cluster_size, estimate.cluster_size));
  line("waves",
       fmt::format("{:.0f} blocks' work in {:.0f}, the last {:.0f}% full; {:.0f} steps a tile",
                   estimate.blocks(), estimate.waves,
                   100 * estimate.last_wave_clusters / estimate.resident_clusters, estimate.steps));
  line("waste", fmt::format("{:.1f}% of the multiplications are padding",
                            100 * (1 - estimate.tile_efficiency)));
  line("traffic",
       fmt::format("shared memory {}, into SMs {}, L2 {} ({:.0f}% hits), DRAM {}, written {}",
                   mebibytes(estimate.shared_read_bytes), mebibytes(estimate.delivered_bytes),
                   mebibytes(estimate.l2_read_bytes), 100 * estimate.l2_hit_rate(),
                   mebibytes(estimate.dram_read_bytes), mebibytes(estimate.written_bytes)));
  return text;
}

std::string explain_rivals(std::span<const Contender> contenders) {
  constexpr std::size_t most_rivals = 4;
  const Scored& pick = contenders.front().scored;
  std::string text;
  std::vector<Config> shown{pick.config()};
  for (const Contender& contender : contenders) {
    const Scored& rival = contender.scored;
    const auto alike = [&](const Config& config) { return same_tiles(config, rival.config()); };
    if (shown.size() > most_rivals || std::ranges::any_of(shown, alike)) continue;
    text += labelled(text.empty() ? "runners-up" : "", contender.name);
    text +=
        labelled("", fmt::format("  {:.2f} µs: {}", rival.microseconds(), why_slower(rival, pick)));
    shown.push_back(rival.config());
  }
  return text;
}

}  // namespace tilewise::selection
