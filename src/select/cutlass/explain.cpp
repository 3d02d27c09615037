#include "select/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "select/cutlass/selector.hpp"

namespace tilewise::selection::cutlass {
namespace {

/// The pick as the common explanation takes it, with waves of the scheduler's units.
Scored as_scheduled(const Rated& rated) {
  Scored scored{rated.estimate.kernel, rated.estimate.common, rated.prediction};
  scored.kernel.config = rated.candidate.config;
  const Work& work = rated.estimate.work;
  const bool splits = rated.candidate.config.split_k > 1;
  selection::Estimate& counts = scored.estimate;
  counts.clusters = splits ? work.units : work.tiles;
  counts.waves = std::ceil(counts.clusters / counts.resident_clusters);
  counts.last_wave_clusters = counts.clusters - (counts.waves - 1) * counts.resident_clusters;
  if (splits) counts.steps = work.steps / work.waves;
  return scored;
}

std::string scheduling(const Rated& rated) {
  const Work& work = rated.estimate.work;
  const std::string_view name = gemm::cutlass::scheduler_name(rated.candidate.scheduler());
  if (work.shared_tiles == 0) return fmt::format("{}; each block sums all of a tile's k", name);
  return fmt::format("{}; {:.0f} tiles' k is cut into {:.1f} parts each, summed in {:.0f} KiB",
                     name, work.shared_tiles * rated.estimate.common.cluster_size, work.peers,
                     work.workspace_bytes / 1024);
}

std::string comparison(const Prediction& rival, const Prediction& pick) {
  if (rival.total() <= pick.total()) return "no slower by the analytical model, but ranked lower";
  const std::pair<double, std::string> losses[] = {
      {rival.start - pick.start, "start"},
      {rival.main_loop - pick.main_loop, fmt::format("main loop, bound by {},", bound_of(rival))},
      {rival.turnover - pick.turnover, "between tiles"},
      {rival.reduction - pick.reduction, "reduction"},
      {rival.store - pick.store, "store"}};
  const auto& [more, phase] = *std::ranges::max_element(losses);
  return more < 0.005 ? "a tie" : fmt::format("{} +{:.2f} µs", phase, more);
}

std::string runners_up(std::span<const Choice> picks) {
  constexpr std::size_t most_shown = 4;
  const auto tiling = [](const Choice& choice) {
    const Config& config = choice.rated.candidate.config;
    return std::tuple(config.swap_ab, config.tile_m, config.tile_n, config.schedule,
                      choice.rated.candidate.stream_k);
  };
  std::string text;
  std::vector seen{tiling(picks.front())};
  for (const Choice& rival : picks) {
    if (seen.size() > most_shown || std::ranges::count(seen, tiling(rival)) != 0) continue;
    text += labelled(text.empty() ? "runners-up" : "", describe(rival.rated.candidate));
    text += labelled(
        "", fmt::format("  {:.2f} µs: {}", rival.rated.microseconds(),
                        comparison(rival.rated.prediction, picks.front().rated.prediction)));
    seen.push_back(tiling(rival));
  }
  return text;
}

}  // namespace

std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Selection& selection) {
  const Choice& pick = selection.picks.front();
  const gemm::cutlass::Resources& resources = pick.rated.estimate.resources;
  std::string text = selection::explain(workload, device, as_scheduled(pick.rated), {});
  text += labelled("scheduler", scheduling(pick.rated));
  text += labelled("registers", fmt::format("about {} a multiplying thread, {} of them spilled",
                                            resources.registers, resources.spilled_registers));
  if (!pick.name.empty()) text += labelled("candidate", pick.name);
  return text + labelled("selector", selection.account) + runners_up(selection.picks);
}

}  // namespace tilewise::selection::cutlass
