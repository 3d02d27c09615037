#include "ops/gemm/sm90/space.hpp"

#include <numeric>

namespace tilewise::gemm::sm90 {
namespace {

/// The undominated tile sizes along an axis. Multiples of 64 stay, for their whole cache lines.
std::vector<int> tile_sizes(std::int64_t extent, std::int64_t step, int must_divide) {
  std::vector<int> sizes;
  std::int64_t fewest_tiles = max_extent + 1;
  for (std::int64_t size = step; size <= 256; size += step) {
    if (must_divide % size != 0) continue;
    const std::int64_t tiles = ceil_div(std::max<std::int64_t>(extent, 1), size);
    if (tiles < fewest_tiles || (size % 64 == 0 && tiles > 1 && step < 64)) {
      sizes.push_back(static_cast<int>(size));
    }
    fewest_tiles = tiles;
  }
  return sizes;
}

/// The same for unpadded groups, whose sizes vary. The steps widen as the tiles do.
std::vector<int> group_tile_sizes(const Problem& problem, std::int64_t step) {
  const std::int64_t fullest = fullest_group(problem);
  std::vector<int> sizes;
  for (std::int64_t size = step; size <= 256; size += step) {
    if (size % (size > 128 ? 32 : size > 32 ? 16 : 8) != 0) continue;
    sizes.push_back(static_cast<int>(size));
    if (size >= fullest) break;
  }
  return sizes;
}

int slab_depth(const Workload& workload) {
  return kernel::line_bytes / multiplied_bytes(workload.problem);
}

/// Those that have work to do.
double usual_clusters(const Problem& problem, const Config& config) {
  const TileGrid grid(problem, config);
  if (problem.grouping != Grouping::unpadded)
    return static_cast<double>(grid.clusters() * row_batches(problem));
  return fill_of_groups(problem, team_m_extent(config)).tiles *
         static_cast<double>(config.swap_ab ? grid.rows : grid.columns);
}

Config plainest_config(const Partition& partition) {
  return {.swap_ab = partition.swap_ab,
          .tile_m = partition.tile_m,
          .tile_n = partition.tile_n,
          .schedule = partition.tile_m == 64 ? Schedule::warp_specialized : Schedule::cooperative,
          .cluster_m = partition.cluster_m,
          .cluster_n = partition.cluster_n,
          .split_k = partition.split_k,
          .store = StoreMethod::direct};
}

/// Appends the configuration with the deepest ring for one block an SM, and for two. Two let the
/// next launch start beside this one.
void append_rings(const Workload& workload, const DeviceDescription& device, Config config,
                  int fewest_stages, std::vector<Config>& configs) {
  const kernel::Spec spec = native::spec_of(workload, config);
  if (!spec.fits_registers()) return;
  const int useful = useful_stages(workload.problem, config);
  config.stages = 0;
  bool is_legal = false;
  const int occupancy = spec.register_occupancy();
  for (int blocks = 1; blocks <= occupancy; ++blocks) {
    const int stages = std::min(most_stages(spec, blocks, device), useful);
    if (stages == config.stages || stages < std::min(fewest_stages, useful)) continue;
    config.stages = stages;
    // A shallower ring is legal if a deeper one was.
    is_legal = is_legal || objection(workload, config, device) == nullptr;
    if (is_legal) configs.push_back(config);
  }
  if (!is_legal || spec.most_staging_buffers() == 2) return;
  // A shallower ring leaves room to stage a whole tile.
  const int stages = most_stages(spec, 1, device, spec.most_staging_buffers());
  if (stages >= 3 && std::exchange(config.stages, stages) > stages) configs.push_back(config);
}

/// Small stages are taken two slabs at a time, or their barriers would set the pace.
int usual_slabs(const Workload& workload, const Config& config) {
  const std::int64_t slabs = depth_of(workload.problem) / (slab_depth(workload) * config.split_k);
  if (is_packed(workload.problem) && slabs >= 4) {
    const int blocks = config.schedule == Schedule::cooperative ? (config.tile_m == 256 ? 2 : 1)
                                                                : config.tile_m / 64;
    return blocks * config.tile_n <= 64 ? 4 : 2;
  }
  const bool fills_them = slabs >= 2;
  return config.tile_m + config.tile_n <= 160 && fills_them ? 2 : 1;
}

/// Staging costs a fixed delay, which a lone warpgroup's last tile never wins back.
bool usually_stores_directly(const Workload& workload, const Config& config) {
  const int sums = config.tile_m * config.tile_n;
  if (workload.problem.epilogue.quantize) return true;
  // Gated sums leave one at a time.
  if (activation_of(workload.problem).gated) return sums <= 64 * 32;
  return sums <= 64 * 128 || (config.tile_m == 64 && !config.persistent);
}

void append_depths_and_stores(const Workload& workload, const DeviceDescription& device,
                              Config config, Breadth breadth, std::vector<Config>& configs) {
  const bool direct = usually_stores_directly(workload, config);
  const int usual = usual_slabs(workload, config);
  const int fewest_slabs = breadth == Breadth::usual ? usual : 1;
  const int most_slabs = breadth == Breadth::usual    ? usual
                         : breadth == Breadth::nearby ? std::min(2 * usual, 4)
                                                      : 4;
  const std::size_t before = configs.size();
  for (const StoreMethod store : {direct ? StoreMethod::direct : StoreMethod::tma,
                                  direct ? StoreMethod::tma : StoreMethod::direct}) {
    if (store == StoreMethod::tma && config.split_k > 1) continue;
    if (configs.size() > before && breadth < Breadth::plausible) break;
    config.store = store;
    for (int slabs = fewest_slabs; slabs <= most_slabs; slabs *= 2) {
      config.tile_k = slabs * slab_depth(workload);
      // Deep steps only save a narrow tile its overheads.
      if (slabs == 4 && is_packed(workload.problem) && breadth != Breadth::everything &&
          native::spec_of(workload, config).unpacked_parts() != 4) {
        continue;
      }
      append_rings(workload, device, config, breadth == Breadth::everything ? 2 : 3, configs);
    }
  }
}

void append_tilings(const Workload& workload, bool swap_ab, int tile_m,
                    const std::vector<int>& widths, std::vector<Tiling>& all) {
  kernel::Spec plain = native::spec_of(workload, plainest_config({swap_ab, tile_m}));
  kernel::Spec persistent = plain;
  persistent.persistent = true;
  persistent.staged_store = workload.aligned_output;
  kernel::Spec pingpong = persistent;
  pingpong.pingpong = true;
  pingpong.consumers = 2;
  // What doesn't fit at one width fits at no greater one.
  Tiling tiling{{swap_ab, tile_m}, /*can_pingpong=*/true, persistent.consumers};
  for (const int tile_n : widths) {
    plain.tile_columns = persistent.tile_columns = pingpong.tile_columns = tile_n;
    if (!plain.fits_registers()) continue;
    tiling.partition.tile_n = tile_n;
    tiling.can_pingpong = tiling.can_pingpong && pingpong.fits_registers();
    if (tiling.holders != 0 && !persistent.deferred_store()) tiling.holders = 0;
    all.push_back(tiling);
  }
}

}  // namespace

int useful_stages(const Problem& problem, const Config& config) {
  if (config.persistent) return kernel::max_stages;
  const std::int64_t steps = ceil_div(problem.k, config.tile_k * config.split_k);
  return static_cast<int>(std::clamp<std::int64_t>(steps, 2, kernel::max_stages));
}

[[gnu::flatten]] std::vector<Tiling> tilings(const Workload& workload) {
  const Problem& problem = workload.problem;
  const Constraints& constraints = workload.constraints;
  const auto along_m = [&](std::int64_t step) {
    if (problem.grouping == Grouping::unpadded)
      return group_tile_sizes(problem, std::lcm(step, constraints.block_multiple_m));
    return tile_sizes(problem.expected_m != 0 ? problem.expected_m : problem.m,
                      std::lcm(step, constraints.block_multiple_m),
                      problem.grouping == Grouping::contiguous ? constraints.group_alignment : 0);
  };
  const auto along_n = [&](std::int64_t step) {
    return tile_sizes(problem.n, std::lcm(step, constraints.block_multiple_n), 0);
  };
  std::vector<Tiling> all;
  all.reserve(192);
  for (const bool swap_ab : {false, true}) {
    if (swap_ab ? problem.epilogue.quantize : is_packed(problem)) continue;
    const std::vector<int> widths =
        swap_ab ? along_m(8) : along_n(problem.epilogue.quantize ? 256 : 16);
    for (const int tile_m : swap_ab ? along_n(64) : along_m(64)) {
      append_tilings(workload, swap_ab, tile_m, widths, all);
    }
  }
  return all;
}

[[gnu::flatten]] void append_configs(const Workload& workload, const DeviceDescription& device,
                                     const Partition& partition, Breadth breadth,
                                     std::vector<Config>& configs) {
  const Problem& problem = workload.problem;
  Config config = plainest_config(partition);
  const int size = config.cluster_m * config.cluster_n * config.split_k;
  if (size > max_cluster_size) return;
  const bool one_wave =
      usual_clusters(problem, config) <= persistent_teams(config, workload.constraints, device);
  const bool all = breadth == Breadth::everything;

  for (const bool persistent : {false, true}) {
    // Persistence is for a block that takes several tiles. Without it, several must be resident.
    const bool pays =
        persistent ? !one_wave
                   : one_wave || config.split_k > 1 ||
                         (breadth != Breadth::usual && config.tile_m * config.tile_n <= 128 * 128);
    if ((persistent && config.split_k > 1) || (!pays && !all)) continue;
    config.persistent = persistent;
    for (const Schedule schedule :
         {Schedule::warp_specialized, Schedule::cooperative, Schedule::pingpong}) {
      if (schedule == Schedule::cooperative ? config.tile_m == 64
                                            : schedule == Schedule::pingpong && !persistent)
        continue;
      // Whatever one consumer can do in a persistent kernel, two in turn do as well.
      if (schedule == Schedule::warp_specialized && persistent && breadth == Breadth::usual)
        continue;
      config.schedule = schedule;
      append_depths_and_stores(workload, device, config, breadth, configs);
    }
  }
}

void append_launches(const Workload& workload, const DeviceDescription& device, Config compiled,
                     std::vector<Config>& configs) {
  if (compiled.tile_k <= 0 || compiled.split_k <= 0) return;
  for (const auto& [cluster_m, cluster_n] : team_shapes_for(workload)) {
    compiled.cluster_m = cluster_m;
    compiled.cluster_n = cluster_n;
    if (objection(workload, compiled, device) == nullptr)
      append_rings(workload, device, compiled, 2, configs);
  }
}

std::vector<Partition> likely_partitions(const Workload& workload,
                                         const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  std::vector<Partition> all;
  for (const Tiling& tiling : tilings(workload)) {
    Partition partition = tiling.partition;
    const double tiles = usual_clusters(problem, plainest_config(partition));
    const int most_splits = workload.constraints.batch_invariant ? 1 : max_cluster_size;
    for (; partition.split_k == 1 ||
           (partition.split_k <= most_splits && tiles * partition.split_k <= 2 * device.sms);
         ++partition.split_k) {
      all.push_back(partition);
    }
    // Sharing loads pays only where there are many.
    if (partition.tile_m * partition.tile_n < 128 * 96) continue;
    partition.split_k = 1;
    for (const auto& shape : team_shapes_for(workload).subspan(1).first(2)) {
      std::tie(partition.cluster_m, partition.cluster_n) = shape;
      const bool shares_a = (partition.swap_ab ? shape.first : shape.second) > 1;
      if (!shares_a || !problem.gathers) all.push_back(partition);
    }
  }
  return all;
}

std::vector<Config> all_configs(const Workload& workload, const DeviceDescription& device,
                                Breadth breadth) {
  std::vector<Config> configs;
  const Problem& problem = workload.problem;
  if (!suits_hopper(workload, device)) return configs;
  for (const Tiling& tiling : tilings(workload)) {
    Partition partition = tiling.partition;
    for (const auto& [cluster_m, cluster_n] : team_shapes_for(workload)) {
      // A block past the edge would only wait for its team.
      if ((cluster_m - 1) * partition.tile_m >= (partition.swap_ab ? problem.n : problem.m) ||
          (cluster_n - 1) * partition.tile_n >= (partition.swap_ab ? problem.m : problem.n)) {
        continue;
      }
      partition.cluster_m = cluster_m;
      partition.cluster_n = cluster_n;
      for (partition.split_k = 1; partition.split_k <= max_cluster_size; ++partition.split_k) {
        append_configs(workload, device, partition, breadth, configs);
      }
    }
  }
  return configs;
}

}  // namespace tilewise::gemm::sm90
