#include "ops/gemm/cutlass/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"

namespace tilewise::gemm::cutlass {
namespace {

/// Stream-K gives no unit fewer steps than this.
constexpr double shortest_stream = 8;

int band_width(const Problem& problem, const Config& config) {
  if (config.swizzle == 1) return 1;
  const std::int64_t rows = config.swap_ab ? problem.n : problem.m;
  const std::int64_t columns = config.swap_ab ? problem.m : problem.n;
  const std::int64_t blocks =
      std::min(round_up(ceil_div(rows, config.tile_m), config.cluster_m),
               round_up(ceil_div(columns, config.tile_n), config.cluster_n));
  if (config.swizzle >= 8 && blocks >= 6) return 8;
  if (config.swizzle >= 4 && blocks >= 3) return 4;
  return blocks >= 2 ? 2 : 1;
}

void deal_splits(const gemm::Estimate& common, int split_k, Work& work) {
  work.peers = std::min<double>(split_k, common.steps);
  work.shared_tiles = work.peers > 1 ? work.tiles : 0;
  work.units = work.tiles * work.peers;
  work.waves = std::ceil(work.units / common.resident_clusters);
  work.steps = work.waves * std::ceil(common.steps / work.peers);
}

/// The last, partial wave and the full one before it are shared out evenly.
void deal_streams(const gemm::Estimate& common, Work& work) {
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
  work.waves = whole_waves + std::ceil(parts / streams);
  work.steps = whole_waves * common.steps + std::ceil(shared_steps / streams);
}

}  // namespace

Estimate estimate(const Workload& workload, const Candidate& candidate,
                  const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Config& config = candidate.config;
  KernelTraits kernel = traits_of(problem, candidate);
  kernel.config.swizzle = band_width(problem, kernel.config);
  Estimate result{.kernel = kernel,
                  .resources = resources_of(problem, config),
                  .common = gemm::estimate(workload, kernel, device),
                  .work = {.swizzle = kernel.config.swizzle}};
  const gemm::Estimate& common = result.common;
  Work& work = result.work;
  work.tiles = common.matrices * static_cast<double>(round_up(common.rows.teams, work.swizzle) *
                                                     round_up(common.columns.teams, work.swizzle));
  deal_splits(common, config.split_k, work);
  if (candidate.stream_k && config.split_k == 1) deal_streams(common, work);
  work.balance = common.clusters * common.steps / (work.steps * common.resident_clusters);
  work.workspace_bytes =
      4.0 * work.shared_tiles * common.cluster_size * config.tile_m * config.tile_n;
  // All but the last of a tile's peers add their sums to it, and the last reads them back.
  work.reduction_bytes = work.workspace_bytes * work.peers;
  return result;
}

Footprint footprint_of(const Candidate& candidate, const Estimate& estimate) {
  const Work& work = estimate.work;
  Footprint footprint{estimate.kernel,    estimate.common,
                      candidate.stream_k, estimate.resources.spilled_registers,
                      work.swizzle,       work.tiles,
                      work.peers,         work.waves,
                      work.steps,         work.reduction_bytes};
  footprint.kernel.config.split_k = candidate.config.split_k;
  if (candidate.config.persistent) footprint.kernel.config.swizzle = candidate.config.swizzle;
  return footprint;
}

}  // namespace tilewise::gemm::cutlass
