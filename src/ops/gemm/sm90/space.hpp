#pragma once

// The configurations that are worth considering for a workload, from coarse choices to fine.

#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {

/// How the work is cut up among blocks. That decides most of a kernel's time.
struct Partition {
  bool swap_ab = false;
  int tile_m = 0;
  int tile_n = 0;
  int cluster_m = 1;
  int cluster_n = 1;
  int split_k = 1;
};

/// A tile that is alone in its cluster, and the ways that its registers leave to store it while the
/// next is multiplied.
struct Tiling {
  Partition partition;
  bool can_pingpong = false;
  /// How many consumers would hold it back; 0 if they can't.
  int holders = 0;
};

/// The shapes of cluster that are offered, before any split.
constexpr std::array<std::pair<int, int>, 6> team_shapes = {
    {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}}};

/// Blocks that realign an operand work alone.
inline std::span<const std::pair<int, int>> team_shapes_for(const Workload& workload) {
  return std::span(team_shapes).first(workload.aligned_inputs() ? team_shapes.size() : 1);
}

/// The tiles that fit in registers and meet the constraints. A tile is left out if a smaller one
/// covers the matrix with no more tiles.
std::vector<Tiling> tilings(const Workload& workload);

/// The most promising partitions, best first, by the analytical model's leading terms alone. That
/// takes nanoseconds each, where the whole model takes a few hundred.
std::vector<Partition> shortlist(const Workload& workload, const DeviceDescription& device,
                                 std::size_t count);

/// Whether those terms leave out too much: the unpacking, or how groups fill their tiles.
inline bool outwits_shortlist(const Problem& problem) {
  return is_packed(problem) || has_open_groups(problem);
}

/// For such problems, a few hundred partitions for the whole model to rate.
std::vector<Partition> likely_partitions(const Workload& workload, const DeviceDescription& device);

enum class Breadth {
  /// One depth of step, and one way to store.
  usual,
  /// Also the depths on either side of that, and the rarer schedules.
  nearby,
  /// All that is ever best.
  plausible,
  everything,
};

/// Appends the legal ways to run a partition. Their tile order is left to the selector.
void append_configs(const Workload& workload, const DeviceDescription& device,
                    const Partition& partition, Breadth breadth, std::vector<Config>& configs);

/// Appends the legal ways to launch the binary of `compiled`, with any cluster and depth of ring.
void append_launches(const Workload& workload, const DeviceDescription& device, Config compiled,
                     std::vector<Config>& configs);

/// Of every partition: thousands. None, if the kernel refuses the workload.
std::vector<Config> all_configs(const Workload& workload, const DeviceDescription& device,
                                Breadth breadth);

/// A block with one tile can fill no more stages than it has steps.
int useful_stages(const Problem& problem, const Config& config);

}  // namespace tilewise::gemm::sm90
