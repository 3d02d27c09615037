#include "ops/gemm/triton/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/math.hpp"

namespace tilewise::gemm::triton {
namespace {

/// A tile has one more part for each stream that ends inside it.
std::int64_t count_parts(const Launch& launch) {
  if (launch.streams == 0) return 0;
  const std::int64_t period = std::lcm(launch.stream_steps, launch.tile_steps) / launch.tile_steps;
  const std::int64_t borders = launch.shared_tiles - 1;
  return launch.streams + borders - borders / period;
}

void count_programs(const Launch& launch, gemm::Estimate& common) {
  const std::int64_t waves = ceil_div(launch.programs, common.resident_clusters);
  common.clusters = static_cast<double>(launch.programs);
  common.waves = static_cast<double>(waves);
  common.last_wave_clusters = common.clusters - (common.waves - 1) * common.resident_clusters;
  if (launch.whole_tiles() == 0) common.steps = static_cast<double>(launch.stream_steps);
}

}  // namespace

Estimate estimate(const Workload& workload, const Candidate& candidate,
                  const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Resources resources = resources_of(workload, candidate, device);
  const KernelTraits kernel = traits_of(candidate, resources);
  Estimate result{.kernel = kernel,
                  .resources = resources,
                  .launch = launch_of(problem, candidate, device),
                  .common = gemm::estimate(workload, kernel, device)};
  gemm::Estimate& common = result.common;
  result.tiles = common.clusters;

  // Far more than two small blocks share an SM, and the splits of a tile run side by side.
  common.blocks_per_sm = resources.blocks_per_sm;
  common.resident_clusters = ceil_div(resources.blocks_per_sm * device.sms, candidate.split_k);
  common.waves = std::ceil(result.tiles / common.resident_clusters);
  common.dram_read_bytes = std::min(
      common.l2_read_bytes, dram_reads(common, problem, Raster::n, candidate.group_m, device));
  common.resident_clusters = resources.blocks_per_sm * device.sms;

  // Each part of the rows reads all the columns' operand, and the other way about.
  const double step_bytes = candidate.tile_k * multiplied_bytes(problem);
  const int row_passes = resources.uses_wgmma ? candidate.tile_m / 64 : resources.parts_m;
  common.shared_read_bytes = result.tiles * common.steps * step_bytes *
                             (candidate.tile_m * resources.parts_n + candidate.tile_n * row_passes);
  count_programs(result.launch, common);

  const auto parts = static_cast<double>(count_parts(result.launch));
  const auto shared_tiles = static_cast<double>(result.launch.shared_tiles);
  if (parts > shared_tiles) {
    result.peers = parts / shared_tiles;
    const double rows = static_cast<double>(problem.m) / static_cast<double>(common.rows.teams);
    result.part_bytes = 4 * parts * rows * candidate.tile_n;
  }
  return result;
}

}  // namespace tilewise::gemm::triton
