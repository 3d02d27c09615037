#include "ops/gemm/cutlass/model.hpp"

#include <cmath>

namespace tilewise::gemm::cutlass {
namespace {

/// Stream-K gives no unit fewer steps than this.
constexpr double shortest_stream = 8;

int band_width(const Problem& problem, const Config& config) {
  if (config.swizzle == 1) return 1;
  const TileGrid grid(problem, config);
  const std::int64_t blocks =
      std::min(grid.rows * config.cluster_m, grid.columns * config.cluster_n);
  if (config.swizzle >= 8 && blocks >= 6) return 8;
  if (config.swizzle >= 4 && blocks >= 3) return 4;
  return blocks >= 2 ? 2 : 1;
}

/// As if each block summed all of k: KernelTraits' split is within a cluster, which CUTLASS's is
/// not.
KernelTraits traits_of(const Problem& problem, Config config, const Resources& resources) {
  constexpr int registers_per_sm = 65536;
  const int threads = (config.persistent ? 3 : 2) * kernel::warpgroup_size;
  const int allocated = round_up(resources.registers, 8) * threads;
  config.split_k = 1;
  config.swizzle = config.persistent ? band_width(problem, config) : 1;
  // The grid's x axis runs along m.
  if (!config.persistent) config.raster = Raster::m;
  return {.config = config,
          .threads = threads,
          .consumers = warpgroups_per_tile(config),
          .shared_bytes = resources.shared_bytes,
          .register_occupancy = config.persistent ? 1 : std::max(1, registers_per_sm / allocated),
          .overlaps_store = config.schedule == Schedule::pingpong,
          .promotes = resources.promotes};
}

void deal_splits(const Estimate& common, int split_k, Work& work) {
  work.peers = std::min<double>(split_k, common.steps);
  work.shared_tiles = work.peers > 1 ? work.tiles : 0;
  work.units = work.tiles * work.peers;
  work.turns = std::ceil(work.units / common.resident_clusters);
  work.steps = work.turns * std::ceil(common.steps / work.peers);
}

/// The last, partial wave and the full one before it are shared out evenly.
void deal_streams(const Estimate& common, Work& work) {
  const double wave = common.resident_clusters;
  const double full_waves = std::floor(work.tiles / wave);
  if (full_waves * wave == work.tiles || common.steps <= shortest_stream) return;
  const double whole_waves = std::max(0.0, full_waves - 1);
  work.shared_tiles = work.tiles - whole_waves * wave;
  const double shared_steps = work.shared_tiles * common.steps;
  const double streams = std::min(wave, std::floor(shared_steps / shortest_stream));
  // A tile has one more part for each stream that ends inside it.
  const bool aligned = std::fmod(streams, work.shared_tiles) == 0;
  const double parts = aligned ? streams : streams + work.shared_tiles - 1;
  work.peers = parts / work.shared_tiles;
  work.units = whole_waves * wave + parts;
  work.turns = whole_waves + std::ceil(parts / streams);
  work.steps = whole_waves * common.steps + std::ceil(shared_steps / streams);
}

}  // namespace

Work work_of(const Workload& workload, const Candidate& candidate,
             const DeviceDescription& device) {
  const Config& config = candidate.config;
  const Resources resources = resources_of(workload.problem, config);
  const KernelTraits kernel = traits_of(workload.problem, config, resources);
  Work work{
      {kernel, estimate(workload, kernel, device), candidate.stream_k, resources.spilled_registers},
      resources};
  work.kernel.config.split_k = config.split_k;
  if (config.persistent) work.kernel.config.swizzle = config.swizzle;

  const Estimate& common = work.estimate;
  work.tiles = common.matrices * static_cast<double>(round_up(common.rows.teams, work.band) *
                                                     round_up(common.columns.teams, work.band));
  deal_splits(common, config.split_k, work);
  if (candidate.stream_k && config.split_k == 1) deal_streams(common, work);
  work.workspace_bytes =
      4.0 * work.shared_tiles * common.cluster_size * config.tile_m * config.tile_n;
  // All but the last of a tile's peers add their sums to it, and the last reads them back.
  work.reduction_bytes = work.workspace_bytes * work.peers;
  return work;
}

}  // namespace tilewise::gemm::cutlass
