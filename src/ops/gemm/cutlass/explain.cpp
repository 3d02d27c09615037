#include "ops/gemm/explain.hpp"

#include <fmt/core.h>

#include <cmath>

#include "ops/gemm/cutlass/selector.hpp"

namespace tilewise::selection::cutlass {
namespace {

/// A kernel as the common explanation takes it, with waves of the scheduler's units.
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

}  // namespace

std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Selection& selection) {
  const Choice& pick = selection.picks.front();
  const gemm::cutlass::Resources& resources = pick.rated.estimate.resources;
  std::vector<Contender> contenders;
  for (const Choice& choice : selection.picks) {
    contenders.push_back({as_scheduled(choice.rated), describe(choice.rated.candidate)});
  }
  std::string text = explain_pick(workload, device, contenders.front());
  text += labelled("scheduler", scheduling(pick.rated));
  text += labelled("registers", fmt::format("about {} a multiplying thread, {} of them spilled",
                                            resources.registers, resources.spilled_registers));
  if (!pick.name.empty()) text += labelled("candidate", pick.name);
  return text + labelled("selector", selection.account) + explain_rivals(contenders);
}

}  // namespace tilewise::selection::cutlass
