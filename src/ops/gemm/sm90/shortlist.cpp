#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "base/avx2.hpp"
#include "base/math.hpp"
#include "ops/gemm/sm90/model.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::gemm::sm90 {
namespace {

constexpr float never = std::numeric_limits<float>::infinity();

/// Tilings are scored so many at a time, in floats and with no branch, so that the loops vectorise.
constexpr std::size_t lanes = 8;
using Lanes = std::array<float, lanes>;

/// std::ceil for `value` >= 0. That one vectorises only with SSE4.
float rounded_up(float value) {
  constexpr float first_without_fraction = 0x1p23F;
  const float nearest = (value + first_without_fraction) - first_without_fraction;
  return nearest + (nearest < value ? 1.0F : 0.0F);
}

/// A bit for each lane, where a branch would be mispredicted. Unrolled, GCC would not vectorise it.
unsigned lanes_below(const Lanes& values, float limit) {
  constexpr std::array<unsigned, lanes> bits = {1, 2, 4, 8, 16, 32, 64, 128};
  unsigned below = 0;
#pragma GCC unroll 1
  for (std::size_t i = 0; i < lanes; ++i) below |= bits[i] & -unsigned{values[i] < limit};
  return below;
}

/// The operand that a tile's rows come from, or its columns.
struct Sides {
  Lanes extent;
  Lanes tile;
  Lanes tiles;
  /// Of a block's slab.
  Lanes lines;
  /// The share of the groups that end in a row of A, if this is A.
  Lanes group_ends;
};

struct Tilings {
  std::array<const Partition*, lanes> partitions;
  Sides rows;
  Sides columns;
  Lanes tensor_slab;
  Lanes turnover;
};

/// Times are in an SM's cycles, and leave out what all partitions share.
class Sieve {
 public:
  Sieve(const Workload& workload, const DeviceDescription& device, std::size_t count)
      : workload_(workload), device_(device), costs_(device.costs), count_(count) {
    const Problem& problem = workload.problem;
    const int element_bytes = multiplied_bytes(problem);
    const double clock = device.rates.clock_ghz * costs_.clock_share;
    m_ = problem.expected_m != 0 ? std::min(problem.expected_m, problem.m) : problem.m;
    n_ = problem.n;
    matrices_ = row_batches(problem);
    slabs_ = ceil_div(problem.k * element_bytes, kernel::line_bytes);
    sms_ = sm_limit(workload.constraints, device) != 0 ? workload.constraints.sms : device.sms;
    group_ends_ = problem.grouping == Grouping::contiguous ? 1 / rows_per_group(problem) : 0;
    const std::int64_t pitch = problem.k * element_bytes;
    const double across_lines =
        1 - static_cast<double>(std::gcd(pitch, kernel::line_bytes)) / kernel::line_bytes;
    const double across_sectors = pitch % 32 != 0 ? 1 : 0;
    const double straddling = 1 + across_lines * costs_.line_straddle_penalty +
                              across_sectors * costs_.sector_straddle_penalty;
    request_line_ = costs_.request_cycles * (1 + across_lines * costs_.request_straddle_penalty +
                                             across_sectors * costs_.request_sector_penalty);
    feed_line_ = kernel::line_bytes / costs_.feed_bytes_per_cycle;
    const double depth = slabs_ * kernel::line_bytes;
    l2_line_ =
        straddling * matrices_ * depth * clock / (device.rates.l2_gb_per_s * costs_.l2_share);
    const double weights = problem.grouping == Grouping::contiguous
                               ? std::min<double>(problem.batch, rounded_up(m_ / group_alignment_))
                               : problem.batch;
    const double written = costs_.dram_write_weight * matrices_ * m_ * output_n(problem) *
                           kernel::size_of(output_type(problem));
    dram_ = (depth * (matrices_ * m_ + weights * n_) + written) * clock /
            (device.rates.dram_gb_per_s * costs_.dram_share);
    dram_sum_ = dram_ * sms_ / (matrices_ * m_ * n_);
    powered_ = costs_.power_limit_share * 0.5e-3 * operations(problem) * element_bytes * clock /
               device.rates.tensor_tflops;
    kept_.reserve(count);
  }

  std::vector<Partition> best_of(std::span<const Tiling> offered) {
    std::vector<Tilings> all = in_lanes(offered);
    const int most_splits =
        workload_.constraints.batch_invariant ? 1 : std::min<float>(max_cluster_size, slabs_);
    for (int split = 1; split <= most_splits && !all.empty(); ++split) {
      for (const auto& [cluster_m, cluster_n] : team_shapes_for(workload_)) {
        if (cluster_m * cluster_n * split > max_cluster_size) continue;
        const Cluster cluster = cluster_of(cluster_m, cluster_n, split);
        if (cluster.resident == 0) continue;
        for (const Tilings& tilings : all) {
          const Waves waves = waves_of(tilings, cluster);
          if (lanes_below(waves.least, cutoff_) != 0)
            keep_best(tilings, cluster, cycles(tilings, cluster, waves));
        }
      }
      std::erase_if(all, [&](const Tilings& tilings) { return !can_split(tilings, split + 1); });
    }
    std::vector<Partition> best(kept_.size());
    std::ranges::transform(kept_, best.begin(), &Entry::partition);
    return best;
  }

 private:
  /// What a cluster's shape means for one side of its tiles.
  struct Sharing {
    /// Blocks with different lines of this side.
    float blocks;
    float request_line;
    float merging;
  };

  struct Cluster {
    Sharing rows;
    Sharing columns;
    int split;
    float resident;
    /// A split's blocks must all run at once.
    float most_clusters;
    float spread;
    float sm_share;
    float neighbours;
    float most_unmerged;
    float slabs;
    /// Launching it and reducing its sums, and what each sum of a tile adds at the end.
    float ends;
    float ends_per_sum;
  };

  /// The terms that need no account of L2.
  struct Waves {
    Lanes row_teams;
    Lanes column_teams;
    Lanes multiplying;
    Lanes feeding;
    /// Never, if the cluster doesn't suit the tiling.
    Lanes ends;
    Lanes least;
  };

  /// Small, since keeping them in order moves many.
  struct Entry {
    const Partition* tiling;
    float cycles;
    std::uint8_t cluster_m;
    std::uint8_t cluster_n;
    std::uint8_t split;

    Partition partition() const {
      return {tiling->swap_ab, tiling->tile_m, tiling->tile_n, cluster_m, cluster_n, split};
    }
  };

  /// Large tiles first: on large problems, which have the most tilings, they set a tight cutoff. A
  /// spare lane has no tiles.
  std::vector<Tilings> in_lanes(std::span<const Tiling> offered) const {
    const Problem& problem = workload_.problem;
    std::vector<Tilings> all(ceil_div(offered.size(), lanes));
    for (std::size_t i = 0; i < offered.size(); ++i) {
      const Tiling& tiling = offered[offered.size() - 1 - i];
      const Partition& partition = tiling.partition;
      Tilings& tilings = all[i / lanes];
      const std::size_t lane = i % lanes;
      const auto fill = [&](Sides& side, bool is_b, int tile) {
        side.extent[lane] = is_b ? n_ : m_;
        side.tile[lane] = tile;
        side.tiles[lane] = rounded_up(side.extent[lane] / side.tile[lane]);
        // An operand that isn't k-major comes in whole boxes.
        const bool k_major = is_k_major(problem, is_b);
        side.lines[lane] =
            k_major ? std::min(side.tile[lane], side.extent[lane]) : round_up(tile, 64);
        side.group_ends[lane] = is_b ? 0 : group_ends_;
      };
      fill(tilings.rows, partition.swap_ab, partition.tile_m);
      fill(tilings.columns, !partition.swap_ab, partition.tile_n);
      tilings.partitions[lane] = &partition;
      tilings.tensor_slab[lane] = with_realigning(partition, tensor_slab(partition));
      tilings.turnover[lane] = turnover(tiling, slabs_ * tilings.tensor_slab[lane]);
    }
    return all;
  }

  bool can_split(const Tilings& tilings, int split) const {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const float tiles = tilings.rows.tiles[lane] * tilings.columns.tiles[lane] * matrices_;
      if (tiles > 0 && tiles * split <= sms_) return true;
    }
    return false;
  }

  double tensor_slab(const Partition& partition) const {
    const Problem& problem = workload_.problem;
    const double block = 4 * wgmma_cycles(partition.tile_n, costs_);
    const int blocks = partition.tile_m / 64;
    if (!is_fp8(problem.dtype) || problem.fast_accumulation) return blocks * block;
    const bool scaled = has_block_scales(problem);
    const double per_sum =
        costs_.promotion_cycles_per_sum +
        (!scaled ? 0 : scaling_cycles_per_sum(partition.swap_ab, partition.tile_n, costs_));
    const double round = block + costs_.promotion_wait_cycles + per_sum * partition.tile_n / 2;
    return soft_max(blocks * block, blocks == 4 ? 2 * round : round, costs_.promotion_overlap_loss);
  }

  /// The pause between two of an SM's tiles, which decides large problems with a short k.
  float turnover(const Tiling& tiling, float multiplying) const {
    const float sums = tiling.partition.tile_m * tiling.partition.tile_n;
    const float storing = sums * store_sum_;
    const float cover = std::max(multiplying, sums * dram_sum_);
    float pause = storing;
    if (tiling.holders != 0)
      pause = std::max(0.0F, storing - cover) + sums * hold_sum_ / tiling.holders;
    if (tiling.can_pingpong)
      pause = std::min(pause, std::max(0.0F, pingpong_store_share_ * storing - cover));
    return tile_turnover_ + pause;
  }

  /// Realigning sets a slab's pace as multiplying does, so the two count as one.
  double with_realigning(const Partition& partition, double tensor_slab) const {
    if (workload_.aligned_inputs()) return tensor_slab;
    Realigning work;
    work.add(workload_, partition.swap_ab, partition.tile_m);
    work.add(workload_, !partition.swap_ab, partition.tile_n);
    return soft_max(tensor_slab + work.tensor_cycles(costs_),
                    work.cycles(costs_) + costs_.realign_step_cycles / 2, costs_.overlap_loss);
  }

  Sharing sharing_of(int blocks, int sharers) const {
    const double multicast =
        sharers > 1 ? costs_.request_cycles * costs_.multicast_request_penalty : 0;
    return {.blocks = static_cast<float>(blocks),
            .request_line = static_cast<float>(request_line_ / sharers + multicast),
            .merging = static_cast<float>(sharers > 1 ? costs_.multicast_merging_share
                                                      : costs_.merging_share)};
  }

  Cluster cluster_of(int cluster_m, int cluster_n, int split) const {
    const int size = cluster_m * cluster_n * split;
    Cluster cluster{sharing_of(cluster_m, cluster_n), sharing_of(cluster_n, cluster_m), split};
    cluster.resident = std::min(device_.resident_clusters(size, 1), sms_ / size);
    cluster.most_clusters = split > 1 ? cluster.resident : never;
    cluster.spread = 1.0 * sms_ / size;
    cluster.sm_share = 1.0 * size / device_.sms;
    cluster.neighbours = std::max(1.0, costs_.merging_blocks / size);
    cluster.most_unmerged = size == 1 ? 0.35F : never;
    cluster.slabs = rounded_up(slabs_ / split);
    cluster.ends =
        costs_.cluster_block_cycles * size +
        (split > 1 ? costs_.reduction_cycles + costs_.reduction_cycles_per_split * split : 0);
    cluster.ends_per_sum =
        (4 * (split - 1) / costs_.reduction_bytes_per_cycle + 2 / costs_.store_bytes_per_cycle) /
        split;
    return cluster;
  }

  /// Roughly the share of an operand's requests that reaches L2, if the tiles' order suits it.
  static float unmerged(const Cluster& cluster, const Sharing& sharing, float teams,
                        float other_teams) {
    const float per_other_team = 1 / other_teams;
    const float different = std::min(teams, std::max(12.0F, cluster.spread * per_other_team));
    const float at_random = different / (cluster.neighbours + different - 1);
    const float share = std::min(at_random, cluster.most_unmerged);
    return 1 - sharing.merging * (1 - std::max(share, per_other_team));
  }

  /// How often the other side's lines are fetched. Only tiles of the same group share B.
  float fetches(const Sides& side, std::size_t lane, const Sharing& sharing, float teams) const {
    const float inner_rows = std::max(0.0F, side.tile[lane] * sharing.blocks - group_alignment_);
    return teams + std::min(inner_rows * side.group_ends[lane], 1.0F) * (side.tiles[lane] - teams);
  }

  Waves waves_of(const Tilings& tilings, const Cluster& cluster) const {
    const Sides& rows = tilings.rows;
    const Sides& columns = tilings.columns;
    Waves waves;
    for (std::size_t i = 0; i < lanes; ++i) {
      waves.row_teams[i] = rounded_up(rows.tiles[i] * (1 / cluster.rows.blocks));
      waves.column_teams[i] = rounded_up(columns.tiles[i] * (1 / cluster.columns.blocks));
      const float clusters = waves.row_teams[i] * waves.column_teams[i] * matrices_;
      const float count = rounded_up(clusters / cluster.resident);
      const float slabs = count * cluster.slabs;
      const float taking = (rows.lines[i] + columns.lines[i]) * feed_line_;
      const float asking = rows.lines[i] * cluster.rows.request_line +
                           columns.lines[i] * cluster.columns.request_line;
      // A block past the edge would only wait for its team.
      const float excess =
          std::max({cluster.rows.blocks - rows.tiles[i], cluster.columns.blocks - columns.tiles[i],
                    clusters - cluster.most_clusters});
      waves.multiplying[i] =
          std::max(slabs * tilings.tensor_slab[i], powered_) + dram_droop_ * dram_;
      waves.feeding[i] = slabs * std::max(taking, asking);
      waves.ends[i] = first_stage_share_ * taking + (count - 1) * tilings.turnover[i] +
                      cluster.ends + rows.tile[i] * columns.tile[i] * cluster.ends_per_sum +
                      (excess > 0 ? never : 0);
      waves.least[i] = std::max({waves.multiplying[i], waves.feeding[i], dram_}) + waves.ends[i];
    }
    return waves;
  }

  Lanes cycles(const Tilings& tilings, const Cluster& cluster, const Waves& waves) const {
    Lanes result;
    for (std::size_t i = 0; i < lanes; ++i) {
      const float row_teams = waves.row_teams[i];
      const float column_teams = waves.column_teams[i];
      const float idle =
          std::max(0.0F, 1 - row_teams * column_teams * matrices_ * cluster.sm_share);
      const float l2 =
          l2_line_ * (1 + idle_sm_l2_penalty_ * idle) *
          (tilings.rows.extent[i] * unmerged(cluster, cluster.rows, row_teams, column_teams) *
               fetches(tilings.columns, i, cluster.columns, column_teams) +
           tilings.columns.extent[i] * unmerged(cluster, cluster.columns, column_teams, row_teams) *
               fetches(tilings.rows, i, cluster.rows, row_teams));
      const float memory =
          soft_max(soft_max(waves.feeding[i], l2, overlap_loss_), dram_, overlap_loss_);
      result[i] = soft_max(waves.multiplying[i] + l2_droop_ * l2, memory, tensor_overlap_loss_) +
                  waves.ends[i];
    }
    return result;
  }

  void keep_best(const Tilings& tilings, const Cluster& cluster, const Lanes& cycles) {
    for (unsigned below = lanes_below(cycles, cutoff_); below != 0; below &= below - 1) {
      const int lane = std::countr_zero(below);
      if (cycles[lane] >= cutoff_) continue;
      if (kept_.size() < count_) kept_.emplace_back();
      auto place = kept_.end() - 1;
      for (; place != kept_.begin() && place[-1].cycles > cycles[lane]; --place) *place = place[-1];
      *place = {tilings.partitions[lane], cycles[lane],
                static_cast<std::uint8_t>(cluster.rows.blocks),
                static_cast<std::uint8_t>(cluster.columns.blocks),
                static_cast<std::uint8_t>(cluster.split)};
      if (kept_.size() == count_) cutoff_ = kept_.back().cycles;
    }
  }

  const Workload& workload_;
  const DeviceDescription& device_;
  const Costs& costs_;
  std::size_t count_;
  int sms_;
  float m_;
  float n_;
  float matrices_;
  float slabs_;
  float group_ends_;
  /// Of a line of one slab asked for and taken by an SM, and of a line through all of k out of L2.
  float request_line_;
  float feed_line_;
  float l2_line_;
  float dram_;
  /// Of one result, on an SM's share of DRAM.
  float dram_sum_;
  float powered_;
  // The inner loop's other constants, as floats.
  const float group_alignment_ = workload_.constraints.group_alignment;
  const float idle_sm_l2_penalty_ = costs_.idle_sm_l2_penalty;
  const float overlap_loss_ = costs_.overlap_loss;
  const float tensor_overlap_loss_ = costs_.tensor_overlap_loss;
  const float dram_droop_ = costs_.dram_droop;
  const float l2_droop_ = costs_.l2_droop;
  const float first_stage_share_ = costs_.first_stage_share;
  const float tile_turnover_ = costs_.tile_turnover_cycles;
  const float store_sum_ = 2 / costs_.store_bytes_per_cycle;
  const float hold_sum_ = costs_.held_tile_cycles_per_sum / kernel::warpgroup_size;
  const float pingpong_store_share_ = costs_.pingpong_store_share;
  /// Best first.
  std::vector<Entry> kept_;
  float cutoff_ = never;
};

}  // namespace

std::vector<Partition> shortlist(const Workload& workload, const DeviceDescription& device,
                                 std::size_t count) {
  return with_avx2_if_present(
      [&] { return Sieve(workload, device, count).best_of(tilings(workload)); });
}

}  // namespace tilewise::gemm::sm90
