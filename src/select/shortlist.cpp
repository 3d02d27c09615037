#include "select/shortlist.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/math.hpp"
#include "select/model.hpp"
#include "select/realigning.hpp"

namespace tilewise::selection {
namespace {

using gemm::native::Partition;

/// Times are in an SM's cycles, and leave out what all partitions share.
class Sieve {
 public:
  Sieve(const gemm::Workload& workload, const DeviceDescription& device, std::size_t count)
      : workload_(workload), device_(device), costs_(device.costs), count_(count) {
    const Problem& problem = workload.problem;
    const int element_bytes = kernel::size_of(problem.dtype);
    const double clock = device.rates.clock_ghz * costs_.clock_share;
    m_ = static_cast<unsigned>(problem.expected_m != 0 ? std::min(problem.expected_m, problem.m)
                                                       : problem.m);
    n_ = static_cast<unsigned>(problem.n);
    matrices_ = gemm::row_batches(problem);
    slabs_ = static_cast<unsigned>(ceil_div(problem.k * element_bytes, kernel::line_bytes));
    sms_ =
        workload.constraints.sms != 0 ? std::min(workload.constraints.sms, device.sms) : device.sms;
    const std::int64_t pitch = problem.k * element_bytes;
    const double across_lines =
        1 - static_cast<double>(std::gcd(pitch, kernel::line_bytes)) / kernel::line_bytes;
    const double across_sectors = pitch % 32 != 0 ? 1 : 0;
    const double straddling = 1 + across_lines * costs_.line_straddle_penalty +
                              across_sectors * costs_.sector_straddle_penalty;
    tabulate(costs_.request_cycles * (1 + across_lines * costs_.request_straddle_penalty +
                                      across_sectors * costs_.request_sector_penalty));
    feed_line_ = kernel::line_bytes / costs_.feed_bytes_per_cycle;
    const double depth = 1.0 * slabs_ * kernel::line_bytes;
    l2_line_ = straddling * static_cast<double>(matrices_) * depth * clock /
               (device.rates.l2_gb_per_s * costs_.l2_share);
    dram_ = depth * static_cast<double>(matrices_ * m_ + problem.batch * n_) * clock /
            (device.rates.dram_gb_per_s * costs_.dram_share);
    droop_ = costs_.dram_droop * dram_;
    powered_ = costs_.power_limit_share * 0.5e-3 * gemm::operations(problem) * element_bytes *
               clock / device.rates.tensor_tflops;
    promotes_ = gemm::is_fp8(problem.dtype) && !problem.fast_accumulation;
    kept_.reserve(count + 1);
  }

  void consider_tiling(Partition partition) {
    const unsigned rows = partition.swap_ab ? n_ : m_;
    const unsigned columns = partition.swap_ab ? m_ : n_;
    Tiles tiles{.rows = rows,
                .columns = columns,
                .along_rows = ceil_div(rows, static_cast<unsigned>(partition.tile_m)),
                .along_columns = ceil_div(columns, static_cast<unsigned>(partition.tile_n)),
                .tensor_slab = tensor_slab(partition),
                .row_lines = 1.0 * std::min<unsigned>(partition.tile_m, rows),
                .column_lines = 1.0 * std::min<unsigned>(partition.tile_n, columns)};
    if (!workload_.aligned_inputs()) add_realigning(partition, tiles);
    const std::int64_t count = std::int64_t{tiles.along_rows} * tiles.along_columns * matrices_;
    const int most_splits =
        workload_.constraints.batch_invariant ? 1 : gemm::native::max_cluster_size;
    for (int split = 1; split <= most_splits; ++split) {
      if (split > 1 && (count * split > sms_ || slabs_ < static_cast<unsigned>(split))) break;
      partition.split_k = split;
      const double slabs = ceil_div(slabs_, static_cast<unsigned>(split));
      const double least_waves = count <= sms_ ? 1 : static_cast<double>(ceil_div(count, sms_));
      const double ends = ends_of(partition, tiles);
      const double busy = least_waves * slabs;
      const double least = std::max({std::max(busy * tiles.tensor_slab, powered_) + droop_,
                                     busy * tiles.lines() * feed_line_, dram_});
      if (least + ends + (least_waves - 1) * costs_.tile_turnover_cycles >= cutoff_) continue;
      for (const auto& [cluster_m, cluster_n] : gemm::native::team_shapes_for(workload_)) {
        partition.cluster_m = cluster_m;
        partition.cluster_n = cluster_n;
        consider(partition, tiles, slabs, ends);
      }
    }
  }

  std::vector<Partition> partitions() {
    std::ranges::sort_heap(kept_, {}, &Entry::cycles);
    std::vector<Partition> best(kept_.size());
    std::ranges::transform(kept_, best.begin(), &Entry::partition);
    return best;
  }

 private:
  struct Tiles {
    unsigned rows;
    unsigned columns;
    unsigned along_rows;
    unsigned along_columns;
    double tensor_slab;
    double row_lines;
    double column_lines;

    double lines() const { return row_lines + column_lines; }
  };

  struct ClusterSize {
    int resident;
    double spread;
    double sm_share;
    double neighbours;
  };

  /// Keeps divisions out of the inner loop.
  void tabulate(double request_cycles) {
    request_line_[1] = request_cycles;
    for (const int sharers : {2, 4})
      request_line_[sharers] =
          request_cycles / sharers + costs_.request_cycles * costs_.multicast_request_penalty;
    for (int size = 1; size <= gemm::native::max_cluster_size; ++size) {
      sizes_[size] = {.resident = std::min(device_.resident_clusters(size, 1), sms_ / size),
                      .spread = 1.0 * sms_ / size,
                      .sm_share = 1.0 * size / device_.sms,
                      .neighbours = std::max(1.0, costs_.merging_blocks / size)};
    }
  }

  struct Entry {
    double cycles;
    Partition partition;
  };

  double tensor_slab(const Partition& partition) const {
    const double block = 4 * wgmma_cycles(partition.tile_n, costs_);
    const int blocks = partition.tile_m / 64;
    if (!promotes_) return blocks * block;
    const bool scaled = workload_.problem.scaling == Scaling::block;
    const double per_sum =
        costs_.promotion_cycles_per_sum +
        (!scaled ? 0 : scaling_cycles_per_sum(partition.swap_ab, partition.tile_n, costs_));
    const double round = block + costs_.promotion_wait_cycles + per_sum * partition.tile_n / 2;
    return soft_max(blocks * block, blocks == 4 ? 2 * round : round, costs_.promotion_overlap_loss);
  }

  /// Realigning sets a slab's pace as multiplying does, so the two count as one.
  void add_realigning(const Partition& partition, Tiles& tiles) const {
    Realigning work;
    for (const bool of_rows : {true, false}) {
      work.add(workload_, of_rows == partition.swap_ab,
               of_rows ? partition.tile_m : partition.tile_n);
    }
    tiles.tensor_slab =
        soft_max(tiles.tensor_slab + work.tensor_cycles(costs_),
                 work.cycles(costs_) + costs_.realign_step_cycles / 2, costs_.overlap_loss);
  }

  /// The first stage, the reduction and the last store.
  double ends_of(const Partition& partition, const Tiles& tiles) const {
    const double area = 1.0 * partition.tile_m * partition.tile_n;
    const double first = costs_.first_stage_share * tiles.lines() * feed_line_;
    const int splits = partition.split_k;
    if (splits == 1) return first + 2 * area / costs_.store_bytes_per_cycle;
    return first + costs_.reduction_cycles + costs_.reduction_cycles_per_split * splits +
           area *
               (4 * (splits - 1) / costs_.reduction_bytes_per_cycle +
                2 / costs_.store_bytes_per_cycle) /
               splits;
  }

  /// How often an operand's line is fetched. Only tiles of the same group share B.
  double fetches(unsigned tiles, unsigned teams, bool is_b, int team_extent) const {
    const Problem& problem = workload_.problem;
    if (!is_b || problem.grouping != Grouping::contiguous) return teams;
    const double apart = std::max(0, team_extent - workload_.constraints.group_alignment) /
                         gemm::rows_per_group(problem);
    return teams + std::min(apart, 1.0) * (1.0 * tiles - teams);
  }

  /// Roughly the share of an operand's requests that reaches L2, if the tiles' order suits it.
  double unmerged(unsigned teams, double per_other_team, int size, int sharers) const {
    const ClusterSize& clusters = sizes_[size];
    const double merging = sharers > 1 ? costs_.multicast_merging_share : costs_.merging_share;
    const double different =
        std::min<double>(teams, std::max(12.0, clusters.spread * per_other_team));
    const double at_random = different / (clusters.neighbours + different - 1);
    const double share = size == 1 ? std::min(at_random, 0.35) : at_random;
    return 1 - merging * (1 - std::max(share, per_other_team));
  }

  void consider(const Partition& partition, const Tiles& tiles, double slabs, double ends) {
    const auto cluster_m = static_cast<unsigned>(partition.cluster_m);
    const auto cluster_n = static_cast<unsigned>(partition.cluster_n);
    const int size = partition.cluster_m * partition.cluster_n * partition.split_k;
    if (size > gemm::native::max_cluster_size || cluster_m > tiles.along_rows ||
        cluster_n > tiles.along_columns)
      return;
    // A cluster's extents are powers of two.
    const unsigned team_rows = (tiles.along_rows + cluster_m - 1) >> std::countr_zero(cluster_m);
    const unsigned team_columns =
        (tiles.along_columns + cluster_n - 1) >> std::countr_zero(cluster_n);
    const std::int64_t clusters = std::int64_t{team_rows} * team_columns * matrices_;
    const int resident = sizes_[size].resident;
    if (resident == 0 || (partition.split_k > 1 && clusters > resident)) return;

    const double waves =
        clusters <= resident ? 1 : static_cast<double>(ceil_div(clusters, resident));
    const double multiplying = std::max(waves * slabs * tiles.tensor_slab, powered_) + droop_;
    const double fixed =
        ends + (waves - 1) * costs_.tile_turnover_cycles + costs_.cluster_block_cycles * size;
    const double requesting =
        tiles.row_lines * request_line_[cluster_n] + tiles.column_lines * request_line_[cluster_m];
    const double feeding = waves * slabs * std::max(tiles.lines() * feed_line_, requesting);
    if (std::max({multiplying, feeding, dram_}) + fixed >= cutoff_) return;

    const double idle = std::max(0.0, 1 - static_cast<double>(clusters) * sizes_[size].sm_share);
    const double l2 =
        l2_line_ * (1 + costs_.idle_sm_l2_penalty * idle) *
        (tiles.rows * unmerged(team_rows, 1.0 / team_columns, size, partition.cluster_n) *
             fetches(tiles.along_columns, team_columns, partition.swap_ab,
                     partition.tile_n * partition.cluster_n) +
         tiles.columns * unmerged(team_columns, 1.0 / team_rows, size, partition.cluster_m) *
             fetches(tiles.along_rows, team_rows, !partition.swap_ab,
                     partition.tile_m * partition.cluster_m));
    const double tensor = multiplying + costs_.l2_droop * l2;
    if (std::max(tensor, l2) + fixed >= cutoff_) return;

    const double loss = costs_.overlap_loss;
    const double memory = soft_max(soft_max(feeding, l2, loss), dram_, loss);
    const double cycles = soft_max(tensor, memory, costs_.tensor_overlap_loss) + fixed;
    if (cycles >= cutoff_) return;
    kept_.push_back({cycles, partition});
    std::ranges::push_heap(kept_, {}, &Entry::cycles);
    if (kept_.size() > count_) {
      std::ranges::pop_heap(kept_, {}, &Entry::cycles);
      kept_.pop_back();
    }
    if (kept_.size() == count_) cutoff_ = kept_.front().cycles;
  }

  const gemm::Workload& workload_;
  const DeviceDescription& device_;
  const Costs& costs_;
  std::size_t count_;
  unsigned m_;
  unsigned n_;
  std::int64_t matrices_;
  unsigned slabs_;
  int sms_;
  /// Of a line of one slab into an SM, and of a line through all of k out of L2.
  double feed_line_;
  double l2_line_;
  double dram_;
  double droop_;
  double powered_;
  bool promotes_;
  /// By how many blocks share the line.
  std::array<double, 5> request_line_{};
  std::array<ClusterSize, gemm::native::max_cluster_size + 1> sizes_{};
  /// A heap, with the worst first.
  std::vector<Entry> kept_;
  double cutoff_ = 1e300;
};

}  // namespace

std::vector<Partition> shortlist(const gemm::Workload& workload, const DeviceDescription& device,
                                 std::size_t count) {
  Sieve sieve(workload, device, count);
  const std::vector<Partition> tilings = gemm::native::tilings(workload);
  // Large tiles first: on large problems, which have the most tilings, they set a tight cutoff.
  std::for_each(tilings.rbegin(), tilings.rend(),
                [&](const Partition& tiling) { sieve.consider_tiling(tiling); });
  return sieve.partitions();
}

}  // namespace tilewise::selection
