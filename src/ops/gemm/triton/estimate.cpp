#include "ops/gemm/triton/model.hpp"

#include <cmath>

namespace tilewise::gemm::triton {
namespace {

/// A tile has one more part for each stream that ends inside it.
std::int64_t count_parts(const Launch& launch) {
  if (launch.streams == 0) return 0;
  const std::int64_t period = std::lcm(launch.stream_steps, launch.tile_steps) / launch.tile_steps;
  const std::int64_t borders = launch.shared_tiles - 1;
  return launch.streams + borders - borders / period;
}

/// As if each block summed all of k.
KernelTraits traits_of(const Candidate& candidate, const Resources& resources) {
  KernelTraits traits{.config = candidate.config(),
                      .threads = 32 * candidate.warps,
                      .consumers = std::max(1, candidate.warps / 4),
                      .shared_bytes = resources.shared_bytes,
                      .register_occupancy = resources.blocks_per_sm};
  traits.config.split_k = 1;
  if (!resources.uses_wgmma) {
    traits.config.schedule = Schedule::portable;
  } else if (traits.consumers > 1) {
    traits.config.schedule = Schedule::cooperative;
  }
  return traits;
}

}  // namespace

Work work_of(const Workload& workload, const Candidate& candidate,
             const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Resources resources = resources_of(workload, candidate, device);
  const KernelTraits kernel = traits_of(candidate, resources);
  Work work{.kernel = kernel,
            .resources = resources,
            .launch = launch_of(problem, candidate, device),
            .common = estimate(workload, kernel, device)};
  Estimate& common = work.common;
  work.tiles = common.clusters;

  // Far more than two small blocks share an SM, and the splits of a tile run side by side.
  common.blocks_per_sm = resources.blocks_per_sm;
  common.resident_clusters = ceil_div(resources.blocks_per_sm * device.sms, candidate.split_k);
  common.waves = std::ceil(work.tiles / common.resident_clusters);
  common.dram_read_bytes = std::min(
      common.l2_read_bytes, dram_reads(common, problem, Raster::n, candidate.group_m, device));
  common.resident_clusters = resources.blocks_per_sm * device.sms;

  // Each part of the rows reads all the columns' operand, and the other way about.
  const double step_bytes = candidate.tile_k * multiplied_bytes(problem);
  const int row_passes = resources.uses_wgmma ? candidate.tile_m / 64 : resources.parts_m;
  common.shared_read_bytes = work.tiles * common.steps * step_bytes *
                             (candidate.tile_m * resources.parts_n + candidate.tile_n * row_passes);
  common.deal(work.launch.programs);
  if (work.launch.whole_tiles() == 0) common.steps = static_cast<double>(work.launch.stream_steps);

  const auto parts = static_cast<double>(count_parts(work.launch));
  const auto shared_tiles = static_cast<double>(work.launch.shared_tiles);
  if (parts > shared_tiles) {
    work.peers = parts / shared_tiles;
    const double rows = static_cast<double>(problem.m) / static_cast<double>(common.rows.teams);
    work.part_bytes = 4 * parts * rows * candidate.tile_n;
  }
  return work;
}

}  // namespace tilewise::gemm::triton
