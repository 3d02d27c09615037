#pragma once

// What a kernel would make the hardware do: counts and bytes, with no times. The analytical model
// and --explain both read it.

#include <cmath>

#include "ops/gemm/kernel_traits.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {

/// One operand, on the kernel's axes.
struct Side {
  bool is_b = false;
  /// Rows or columns that hold real data.
  std::int64_t extent = 0;
  /// Of one of them, through all of k.
  double depth_bytes = 0;
  /// Of them in a cluster's tile, and how many of those tiles cover the extent.
  int team_extent = 0;
  std::int64_t teams = 0;
  /// 128-byte lines that the busiest block receives a slab, and that all clusters of a row fetch.
  double block_lines = 0;
  double fetched_lines = 0;
  /// Whether those lines straddle L2's lines, and its 32-byte sectors too.
  bool straddles_lines = false;
  bool straddles_sectors = false;
  /// Whether they fail to start on 16 bytes.
  bool is_unaligned = false;
  /// The share of the lines that straddle L2's.
  double straddling = 0;
};

struct Estimate {
  Side rows;
  Side columns;
  /// With unpadded groups, each tile along m is one, and so many groups have any.
  double matrices = 1;
  double touched_groups = 0;

  // Occupancy.
  int cluster_size = 1;
  int blocks_per_sm = 1;
  /// Clusters that run at once: with a block an SM, and with `blocks_per_sm`.
  int spread_clusters = 0;
  int resident_clusters = 0;

  // Waves. A cluster's work is one tile for each of its blocks.
  double clusters = 0;
  double waves = 0;
  double last_wave_clusters = 0;

  // The main loop.
  int slabs_per_step = 1;
  /// Of the longest split.
  double steps = 0;
  /// Slabs of a tile that hold real data, and those that TMA fills with zeros.
  double real_slabs = 0;
  double empty_slabs = 0;
  /// The share of the multiplications issued that are useful.
  double tile_efficiency = 1;
  /// The instructions with which a warp unpacks its 16 rows of a slab of packed weights.
  double unpacking = 0;

  // Traffic, in bytes, of the whole launch.
  double shared_read_bytes = 0;
  double delivered_bytes = 0;
  double l2_read_bytes = 0;
  double dram_read_bytes = 0;
  double written_bytes = 0;
  /// What one block sends to the other splits.
  double reduction_bytes = 0;

  /// Takes so many clusters in waves of the resident ones.
  void deal(std::int64_t count) {
    clusters = static_cast<double>(count);
    waves = static_cast<double>(ceil_div(count, resident_clusters));
    last_wave_clusters = clusters - (waves - 1) * resident_clusters;
  }
  std::int64_t tiles() const {
    return std::llround(matrices * static_cast<double>(rows.teams * columns.teams));
  }
  double blocks() const { return clusters * cluster_size; }
  double l2_hit_rate() const { return l2_read_bytes > 0 ? 1 - dram_read_bytes / l2_read_bytes : 0; }
};

Estimate estimate(const Workload& workload, const KernelTraits& kernel,
                  const DeviceDescription& device);

/// The bytes read from DRAM if the same tiles were taken in another order.
double dram_reads(const Estimate& estimate, const Problem& problem, Raster raster, int swizzle,
                  const DeviceDescription& device);

}  // namespace tilewise::gemm
