// The order of the tiles. SMs of one GPC that ask for a line at about the same time cost L2 only
// one request. That takes the SMs' intake from 7.5 TB/s to as much as 24 on an H100, with no
// multicast.

#include "ops/gemm/sm90/model.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// How many different tiles of each operand a set of tiles needs.
struct Patch {
  double along;
  double across;
};

Patch consecutive_tiles(double count, double along, double across, double band) {
  const double width = std::min({across, count, std::max(band, count / along)});
  return {count / width, width};
}

/// About how many different things are among so many that are drawn at random.
double distinct(double draws, double things) { return draws * things / (draws + things - 1); }

}  // namespace

Unmerged unmerged_shares(const Estimate& estimate, const Problem& problem, const Config& config,
                         const Costs& costs) {
  const bool along_rows = config.raster == Raster::m;
  const auto along = static_cast<double>((along_rows ? estimate.rows : estimate.columns).teams);
  const auto across = static_cast<double>((along_rows ? estimate.columns : estimate.rows).teams);
  const double running = std::min<double>(estimate.clusters, estimate.resident_clusters);
  const double matrices = std::max(1.0, running / (along * across));
  const double tiles = running / matrices;
  const double neighbours = 1 + std::max(0.0, costs.merging_blocks / estimate.cluster_size - 1) *
                                    std::min(1.0, running / estimate.spread_clusters);

  // Clusters are dealt round the GPCs, so their neighbours are as good as random.
  const Patch wave = consecutive_tiles(tiles, along, across, config.swizzle);
  const double others = 1 + (neighbours - 1) / matrices;
  Patch shares{distinct(others, wave.along) / others, distinct(others, wave.across) / others};

  // Lone blocks fill one GPC after another, unless they take the places of a kernel that is ending.
  if (estimate.cluster_size == 1) {
    const double run = std::clamp(costs.merging_run, 1.0, tiles);
    const Patch near = consecutive_tiles(run, along, across, config.swizzle);
    const double ordered = native::starts_on_idle_gpu(problem, config) ? costs.idle_order_share
                                                                       : costs.busy_order_share;
    shares.along += std::min(ordered, 1.0) * (near.along / run - shares.along);
    shares.across += std::min(ordered, 1.0) * (near.across / run - shares.across);
  }

  // Only tiles of one group have the same B.
  const Side& a = config.swap_ab ? estimate.columns : estimate.rows;
  const auto achieved = [&](double share, int sharers, const Side& side) {
    if (side.is_b && shares_rows(problem)) {
      share = std::max(share, std::min(1.0, a.team_extent / rows_per_group(problem)));
    }
    const double merging = sharers > 1 ? costs.multicast_merging_share : costs.merging_share;
    return 1 - std::min(merging, 1.0) * (1 - share);
  };
  return {achieved(along_rows ? shares.along : shares.across, config.cluster_n, estimate.rows),
          achieved(along_rows ? shares.across : shares.along, config.cluster_m, estimate.columns)};
}

void choose_order(const Workload& workload, const DeviceDescription& device, Config& config,
                  Estimate& estimate) {
  const Problem& problem = workload.problem;
  if (problem.grouping == Grouping::unpadded) {
    // Their tiles have one order.
    config.raster = config.swap_ab ? Raster::n : Raster::m;
    return;
  }
  const double row_lines =
      estimate.rows.fetched_lines * static_cast<double>(estimate.columns.teams);
  const double column_lines =
      estimate.columns.fetched_lines * static_cast<double>(estimate.rows.teams);
  const double l2_weight = estimate.l2_read_bytes / (row_lines + column_lines) *
                           device.rates.dram_gb_per_s / device.rates.l2_gb_per_s;
  Config trial = config;
  double least = 1e300;
  // On a tie, neighbours share the larger operand, which is the one that must not be read twice.
  const bool is_tall = estimate.rows.extent > estimate.columns.extent;
  for (const bool along_rows : {!is_tall, is_tall}) {
    trial.raster = along_rows ? Raster::m : Raster::n;
    if (grid_objection(workload, trial) != nullptr) continue;
    const std::int64_t across = (along_rows ? estimate.columns : estimate.rows).teams;
    const std::int64_t widest = trial.persistent ? std::min<std::int64_t>(32, 2 * across - 1) : 1;
    for (trial.swizzle = 1; trial.swizzle <= widest; trial.swizzle *= 2) {
      const double read = dram_reads(estimate, problem, trial.raster, trial.swizzle, device);
      // Only lone blocks become neighbours in the order of their tiles.
      const Unmerged unmerged = estimate.cluster_size == 1
                                    ? unmerged_shares(estimate, problem, trial, device.costs)
                                    : Unmerged{};
      const double cost =
          read + l2_weight * (unmerged.rows * row_lines + unmerged.columns * column_lines);
      if (cost >= least) continue;
      least = cost;
      config = trial;
      estimate.dram_read_bytes = std::min(estimate.l2_read_bytes, read);
    }
    trial.swizzle = 1;
  }
}

}  // namespace tilewise::gemm::sm90
