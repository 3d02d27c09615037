#include "ops/gemm/sm90/merging.hpp"

#include <algorithm>

#include "ops/gemm/sm90/rules.hpp"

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
    const double ordered =
        starts_on_idle_gpu(problem, config) ? costs.idle_order_share : costs.busy_order_share;
    shares.along += std::min(ordered, 1.0) * (near.along / run - shares.along);
    shares.across += std::min(ordered, 1.0) * (near.across / run - shares.across);
  }

  // Only tiles of one group have the same B.
  const Side& a = config.swap_ab ? estimate.columns : estimate.rows;
  const auto achieved = [&](double share, int sharers, const Side& side) {
    if (side.is_b && problem.grouping == Grouping::contiguous) {
      share = std::max(share, std::min(1.0, a.team_extent / rows_per_group(problem)));
    }
    const double merging = sharers > 1 ? costs.multicast_merging_share : costs.merging_share;
    return 1 - std::min(merging, 1.0) * (1 - share);
  };
  return {achieved(along_rows ? shares.along : shares.across, config.cluster_n, estimate.rows),
          achieved(along_rows ? shares.across : shares.along, config.cluster_m, estimate.columns)};
}

}  // namespace tilewise::gemm::sm90
