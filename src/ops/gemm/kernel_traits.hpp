#pragma once

#include <algorithm>

#include "base/math.hpp"
#include "device/description.hpp"
#include "ops/gemm/groups.hpp"
#include "tilewise/config.hpp"
#include "tilewise/problem.hpp"

namespace tilewise::gemm {

/// What a family says that one of its configurations is. The selector knows kernels only by this.
struct KernelTraits {
  Config config;
  int threads = 0;
  /// The warpgroups that multiply at the same time.
  int consumers = 1;
  int shared_bytes = 0;
  /// How many blocks an SM's registers hold.
  int register_occupancy = 1;
  /// A tile's results are stored while the next is multiplied.
  bool overlaps_store = false;
  /// FP8 sums are added to FP32 registers every 128 along k.
  bool promotes = false;
  /// Split-K sums take the stages' place, so all splits must have ended before any is sent.
  bool reduces_in_ring = false;
};

/// The rows of A in a cluster's tile.
inline int team_m_extent(const Config& config) {
  return config.swap_ab ? config.tile_n * config.cluster_n : config.tile_m * config.cluster_m;
}

/// The clusters' tiles that cover one matrix, on the kernel's axes. With unpadded groups, they are
/// the most that there can be.
struct TileGrid {
  std::int64_t rows;
  std::int64_t columns;

  TileGrid(const Problem& problem, const Config& config)
      : rows(ceil_div(config.swap_ab ? problem.n : problem.m, config.tile_m * config.cluster_m)),
        columns(
            ceil_div(config.swap_ab ? problem.m : problem.n, config.tile_n * config.cluster_n)) {
    if (problem.grouping != Grouping::unpadded) return;
    (config.swap_ab ? columns : rows) = most_group_tiles(problem, team_m_extent(config));
  }

  std::int64_t clusters() const { return rows * columns; }
};

inline bool keeps_block_multiples(const Config& config, const Constraints& constraints) {
  const auto divides = [](int multiple, int extent) {
    return multiple == 1 || extent % multiple == 0;
  };
  return divides(constraints.block_multiple_m, config.swap_ab ? config.tile_n : config.tile_m) &&
         divides(constraints.block_multiple_n, config.swap_ab ? config.tile_m : config.tile_n);
}

/// The most SMs to occupy, or 0 if the constraints leave all of them free.
inline int sm_limit(const Constraints& constraints, const DeviceDescription& device) {
  return constraints.sms < device.sms ? constraints.sms : 0;
}

/// The most clusters that a persistent kernel launches: a block for each SM that it may use.
inline int persistent_teams(const Config& config, const Constraints& constraints,
                            const DeviceDescription& device) {
  const int size = config.cluster_m * config.cluster_n;
  const int resident = device.resident_clusters(size, 1);
  const int sms = sm_limit(constraints, device);
  return sms == 0 ? resident : std::min(resident, sms / size);
}

}  // namespace tilewise::gemm
