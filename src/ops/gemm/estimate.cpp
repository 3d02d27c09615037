#include "ops/gemm/estimate.hpp"

#include <numeric>

namespace tilewise::gemm {
namespace {

using kernel::line_bytes;

constexpr int sector_bytes = 32;

double real(std::int64_t count) { return static_cast<double>(count); }

/// The rows of A that tiles are computed for. Only a persistent kernel passes over the rest of a
/// masked group without launching a block for it.
std::int64_t working_rows(const Problem& problem, const Config& config) {
  const bool skips = problem.expected_m != 0 && config.persistent;
  return skips ? std::min(problem.expected_m, problem.m) : problem.m;
}

Side side_of(const Problem& problem, bool is_b, std::int64_t extent, int tile, int cluster) {
  const Format format = input_format(problem, is_b);
  Side side{.is_b = is_b,
            .extent = extent,
            .depth_bytes = format.bytes(depth_of(problem)),
            .team_extent = tile * cluster,
            .teams = ceil_div(extent, tile * cluster)};
  const std::int64_t stored = is_b ? problem.n : problem.m;
  std::int64_t offsets = problem.k;
  if (is_k_major(problem, is_b)) {
    side.block_lines = real(std::min<std::int64_t>(tile, stored));
    side.fetched_lines = real(std::min(side.teams * side.team_extent, stored));
  } else {
    // Such an operand comes in whole boxes, 64 wide.
    side.block_lines = round_up(tile, 64);
    side.fetched_lines = side.block_lines * real(side.teams * cluster);
    offsets = stored | (extent > tile ? tile : 0);
  }
  // A format that is narrower than what is multiplied fills only a part of a slab's lines.
  if (is_b && is_packed(problem)) {
    const double share = format.bytes(1) / multiplied_bytes(problem);
    side.block_lines *= share;
    side.fetched_lines *= share;
    return side;
  }
  side.straddles_lines = !format.is_aligned(offsets, line_bytes);
  side.straddles_sectors = !format.is_aligned(offsets, sector_bytes);
  side.straddling = 1 - real(std::gcd(offsets * format.bits / 8, line_bytes)) / line_bytes;
  return side;
}

/// A team along m shares B only where no group ends inside it.
void share_within_groups(const Workload& workload, const Config& config, Estimate& estimate) {
  const Side& a = config.swap_ab ? estimate.columns : estimate.rows;
  Side& b = config.swap_ab ? estimate.rows : estimate.columns;
  const int alignment = workload.constraints.group_alignment;
  const int sharers = config.swap_ab ? config.cluster_n : config.cluster_m;
  const int inner_rows = a.team_extent - std::gcd(a.team_extent, alignment);
  const double shared = std::max(0.0, 1 - inner_rows / rows_per_group(workload.problem));
  b.fetched_lines *= shared + (1 - shared) * sharers;
}

/// Each tile along m then counts as a matrix, with its share of the rows.
void spread_over_groups(const Problem& problem, const Config& config, Estimate& estimate) {
  Side& a = config.swap_ab ? estimate.columns : estimate.rows;
  const int tile = config.swap_ab ? config.tile_n : config.tile_m;
  const GroupFill fill = fill_of_groups(problem, a.team_extent);
  const double rows = fill.rows / fill.tiles;
  const int sharers = a.team_extent / tile;
  const bool skips = tile > kernel::padding_rows && tile % kernel::padding_rows == 0;
  const double unreal = problem.gathers ? 0 : skips ? std::max(32 - rows, 12.0) : tile;
  estimate.matrices = fill.tiles;
  estimate.touched_groups = fill.touched;
  a.extent = std::max<std::int64_t>(std::llround(rows), 1);
  a.teams = 1;
  a.block_lines = std::min<double>(tile, rows + unreal);
  a.fetched_lines = std::min<double>(a.team_extent, rows + unreal * sharers);
}

void count_waves(const Workload& workload, const KernelTraits& kernel,
                 const DeviceDescription& device, Estimate& estimate) {
  const Config& config = kernel.config;
  estimate.cluster_size = config.cluster_m * config.cluster_n * config.split_k;
  const bool two_fit =
      kernel.register_occupancy > 1 && kernel.shared_bytes <= device.shared_bytes_for(2);
  estimate.blocks_per_sm = two_fit ? 2 : 1;
  if (config.persistent) {
    estimate.spread_clusters = persistent_teams(config, workload.constraints, device);
    estimate.resident_clusters = estimate.spread_clusters;
  } else {
    estimate.spread_clusters = device.resident_clusters(estimate.cluster_size, 1);
    estimate.resident_clusters =
        device.resident_clusters(estimate.cluster_size, estimate.blocks_per_sm);
  }
  estimate.deal(estimate.tiles());
}

/// As kernels/gemm/unpack.cuh makes a warp's sixteen registers for a slab.
double unpacking_instructions(const Problem& problem) {
  if (!is_packed(problem)) return 0;
  const kernel::PackedLayout layout = packed_layout(problem);
  const bool zero_points = layout.format.zero_points;
  double each = layout.is_integer() ? 3.75 : layout.bits() == 4 ? 4.75 : 6;
  double for_each_scale = layout.is(Packing::nvfp4) ? 3 : layout.entry_bytes() == 2 ? 1 : 2;
  if (is_fp8(problem.dtype)) {
    each = layout.is_integer() ? 6.5 : 3.5;
  } else if (layout.shrinking() != 0) {
    each = !layout.is_integer() ? each - 1 : zero_points ? 3.25 : 2.25;
    for_each_scale = !layout.is_integer() ? 2 : zero_points ? 5 : 4;
  } else if (layout.is(Packing::int8) && problem.dtype == DType::bf16) {
    each = zero_points ? 5.5 : 4.5;
  }
  const double scales = 2.0 * layout.slab_k() / std::min(layout.group_k(), 128);
  constexpr int loads = 4;
  return 16 * each + scales * for_each_scale + loads;
}

void count_traffic(const Problem& problem, const Config& config, Estimate& estimate) {
  const Side& rows = estimate.rows;
  const Side& columns = estimate.columns;
  const double line_run = estimate.matrices * estimate.real_slabs * line_bytes;
  const double row_bytes = line_run * rows.fetched_lines * real(columns.teams);
  const double column_bytes = line_run * columns.fetched_lines * real(rows.teams);
  estimate.l2_read_bytes = row_bytes + column_bytes;
  estimate.delivered_bytes = row_bytes * config.cluster_n + column_bytes * config.cluster_m;

  // Each 64 rows read their own lines and all of the columns' again.
  const double tile_slabs = estimate.real_slabs + estimate.empty_slabs;
  const double tiles = estimate.clusters * config.cluster_m * config.cluster_n;
  const double own_lines = is_packed(problem) ? input_format(problem, true).bytes(32) : 64;
  estimate.shared_read_bytes =
      tiles * tile_slabs * config.tile_m * (own_lines + config.tile_n) * (line_bytes / 64.0);

  const double results = estimate.matrices * real(rows.extent) * real(columns.extent);
  estimate.tile_efficiency = results * real(depth_of(problem)) * multiplied_bytes(problem) /
                             (tiles * config.tile_m * config.tile_n * tile_slabs * line_bytes);
  estimate.written_bytes =
      results * output_format(problem).bytes(1) * (activation_of(problem).gated ? 0.5 : 1);
  estimate.reduction_bytes =
      4.0 * config.tile_m * config.tile_n * (config.split_k - 1) / config.split_k;
}

}  // namespace

double dram_reads(const Estimate& estimate, const Problem& problem, Raster raster, int swizzle,
                  const DeviceDescription& device) {
  const Side& along = raster == Raster::m ? estimate.rows : estimate.columns;
  const Side& across = raster == Raster::m ? estimate.columns : estimate.rows;
  const double along_bytes = real(along.extent) * along.depth_bytes;
  const double across_bytes = real(across.extent) * across.depth_bytes;
  if (estimate.waves <= 1 && !shares_rows(problem))
    return estimate.matrices * (along_bytes + across_bytes);

  // Blocks of one wave move through k together, so what they share is read once. A later wave
  // finds a line in L2 only if little else has passed through since.
  const double capacity = real(device.l2_bytes) * device.costs.l2_usable_share;
  const auto miss_rate = [&](double bytes_between) {
    return std::clamp((bytes_between / capacity - 1) / device.costs.l2_overflow_range, 0.0, 1.0);
  };
  const double wave = estimate.resident_clusters;
  if (problem.grouping == Grouping::unpadded) {
    // A group's tiles along m come together, and its A is read again by each wave.
    const double a_bytes = along.is_b ? across_bytes : along_bytes;
    const double b_bytes = along.is_b ? along_bytes : across_bytes;
    const double m_tiles = estimate.matrices / estimate.touched_groups;
    const double waves = std::max(1.0, estimate.clusters / estimate.touched_groups / wave);
    const double a_reads = 1 + (waves - 1) * miss_rate(m_tiles * a_bytes + b_bytes / waves);
    return estimate.matrices * a_bytes * a_reads /
               (problem.gathers ? std::sqrt(problem.top_k) : 1) +
           estimate.touched_groups * b_bytes * std::max(1.0, m_tiles / wave);
  }
  const double width =
      std::min(real(across.teams), std::max<double>(swizzle, wave / real(along.teams)));
  const double bands = real(across.teams) / width;
  const double waves_per_band = std::max(1.0, width * real(along.teams) / wave);
  const double band_bytes = across_bytes / bands;
  const double band_results = estimate.written_bytes / (estimate.matrices * bands);
  if (problem.grouping == Grouping::contiguous) {
    // Each group has its own B, which is read again by each wave that has some of its rows.
    const Side& a = along.is_b ? across : along;
    const Side& b = along.is_b ? along : across;
    const double wave_rows = a.team_extent * (along.is_b ? width : std::max(1.0, wave / width));
    const double b_reads = 1 + std::max(0.0, rows_per_group(problem) - a.team_extent) / wave_rows;
    // So much B streams through L2 that no A outlasts a wave.
    const double a_reads = along.is_b ? waves_per_band : bands;
    const double groups = std::min(real(problem.batch), real(a.extent) / 8);
    return a.depth_bytes * real(a.extent) * a_reads +
           b.depth_bytes * real(b.extent) * groups * b_reads;
  }
  const double across_reads =
      1 +
      (waves_per_band - 1) * miss_rate(band_bytes + (along_bytes + band_results) / waves_per_band);
  const double along_reads = 1 + (bands - 1) * miss_rate(along_bytes + band_bytes + band_results);
  return estimate.matrices * (along_bytes * along_reads + across_bytes * across_reads);
}

[[gnu::flatten]] Estimate estimate(const Workload& workload, const KernelTraits& kernel,
                                   const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const Config& config = kernel.config;
  const std::int64_t m = working_rows(problem, config);
  Estimate estimate{.rows = side_of(problem, config.swap_ab, config.swap_ab ? problem.n : m,
                                    config.tile_m, config.cluster_m),
                    .columns = side_of(problem, !config.swap_ab, config.swap_ab ? m : problem.n,
                                       config.tile_n, config.cluster_n),
                    .matrices = real(row_batches(problem))};
  for (Side* side : {&estimate.rows, &estimate.columns}) {
    side->is_unaligned = !(side->is_b ? workload.aligned_b : workload.aligned_a);
  }
  if (problem.grouping == Grouping::contiguous) share_within_groups(workload, config, estimate);
  if (problem.grouping == Grouping::unpadded) spread_over_groups(problem, config, estimate);
  count_waves(workload, kernel, device, estimate);

  const int element_bytes = multiplied_bytes(problem);
  // A group along k ends in the middle of a step, on average.
  const std::int64_t k =
      depth_of(problem) + (problem.grouping == Grouping::along_k ? config.tile_k / 2 : 0);
  const std::int64_t steps = ceil_div(k, config.tile_k);
  estimate.slabs_per_step = ceil_div(config.tile_k * element_bytes, line_bytes);
  estimate.steps = real(ceil_div(steps, config.split_k));
  estimate.real_slabs = real(ceil_div(depth_of(problem) * element_bytes, line_bytes));
  estimate.empty_slabs =
      real(ceil_div(steps * config.tile_k * element_bytes, line_bytes)) - estimate.real_slabs;
  estimate.unpacking = unpacking_instructions(problem);
  count_traffic(problem, config, estimate);
  estimate.dram_read_bytes = std::min(
      estimate.l2_read_bytes, dram_reads(estimate, problem, config.raster, config.swizzle, device));
  return estimate;
}

}  // namespace tilewise::gemm
