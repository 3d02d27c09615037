#include "ops/gemm/triton/rules.hpp"

#include <bit>

namespace tilewise::gemm::triton {
namespace {

/// One program adds up a tile's parts, so stream-K cuts a tile into no more than about this many.
constexpr int most_stream_parts = 8;

// python/tilewise/triton sets this much aside for shared tiles.
constexpr std::int64_t most_shared_tiles = 1 << 14;
constexpr std::int64_t most_part_bytes = 256 << 20;

bool is_power_of_two_in(int value, int low, int high) {
  return value >= low && value <= high && std::has_single_bit(static_cast<unsigned>(value));
}

/// As a real number, which the largest batches can't overflow.
double tile_count(const Problem& problem, const Candidate& candidate) {
  return static_cast<double>(ceil_div(problem.m, candidate.tile_m) *
                             ceil_div(problem.n, candidate.tile_n)) *
         static_cast<double>(problem.batch);
}

const char* launch_fault(const Problem& problem, const Candidate& candidate,
                         const DeviceDescription& device) {
  if (tile_count(problem, candidate) * candidate.split_k + device.sms > max_extent) {
    return "it has more tiles than a grid holds";
  }
  const Launch launch = launch_of(problem, candidate, device);
  const std::int64_t parts = launch.streams + launch.shared_tiles;
  if (launch.shared_tiles > most_shared_tiles ||
      4 * parts * candidate.tile_m * candidate.tile_n > most_part_bytes ||
      (launch.shared_tiles + 1) * launch.tile_steps > max_extent) {
    return "its partial sums would take too much memory";
  }
  return nullptr;
}

}  // namespace

Config Candidate::config() const {
  return {.tile_m = tile_m,
          .tile_n = tile_n,
          .tile_k = tile_k,
          .stages = stages,
          .split_k = split_k,
          .raster = Raster::n,
          .swizzle = group_m};
}

Launch launch_of(const Problem& problem, const Candidate& candidate,
                 const DeviceDescription& device) {
  const auto tiles = static_cast<std::int64_t>(tile_count(problem, candidate));
  const std::int64_t steps = ceil_div(problem.k, candidate.tile_k);
  Launch launch{.stream_steps = steps, .tile_steps = steps};
  if (candidate.stream_k) {
    launch.shared_tiles = tiles % device.sms;
    launch.stream_steps = std::max(ceil_div(launch.shared_tiles * steps, device.sms),
                                   ceil_div(steps, most_stream_parts));
  } else if (candidate.split_k > 1) {
    launch.shared_tiles = tiles;
    launch.stream_steps = ceil_div(steps, candidate.split_k);
    // Padded, so that no stream runs on into the next tile.
    launch.tile_steps = round_up(steps, launch.stream_steps);
  }
  launch.streams = candidate.stream_k
                       ? ceil_div(launch.shared_tiles * steps, launch.stream_steps)
                       : launch.shared_tiles * (launch.tile_steps / launch.stream_steps);
  launch.programs = launch.streams + tiles - launch.shared_tiles;
  return launch;
}

const char* refusal(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (device.compute_capability < 80) return "it needs a GPU of compute capability 8.0 or later";
  if (is_empty(problem) || problem.k == 0) return "the problem is empty";
  if (problem.grouping != Grouping::none) return "it has no grouped GEMMs";
  if (is_ours_alone(problem)) return "it has no packed weights, other scale blocks or FP8 results";
  if (workload.constraints.batch_invariant) return "it has no batch-invariant mode";
  if (sm_limit(workload.constraints, device) != 0) return "it can't be kept to some of the SMs";
  return nullptr;
}

const char* build_objection(const Candidate& candidate) {
  if (!is_power_of_two_in(candidate.tile_m, 1, 1024) ||
      !is_power_of_two_in(candidate.tile_n, 1, 1024)) {
    return "tile_m and tile_n must be powers of two, up to 1024";
  }
  if (!is_power_of_two_in(candidate.tile_k, 8, 1024)) {
    return "tile_k must be a power of two from 8 to 1024";
  }
  if (!is_power_of_two_in(candidate.warps, 1, 32)) return "warps must be 1, 2, 4, 8, 16 or 32";
  if (candidate.stages < 1 || candidate.stages > 64) return "stages must be 1 to 64";
  if (candidate.group_m < 1) return "group_m must be 1 or more";
  if (candidate.split_k < 1 || candidate.split_k > 256) return "split_k must be 1 to 256";
  if (candidate.stream_k && candidate.split_k > 1) return "it can't have both split-K and stream-K";
  if (candidate.register_limit < 16) return "maxnreg must be 16 or more";
  return nullptr;
}

const char* objection(const Workload& workload, const Candidate& candidate,
                      const DeviceDescription& device) {
  if (const char* reason = refusal(workload, device)) return reason;
  if (const char* reason = build_objection(candidate)) return reason;
  if (candidate.tile_k * multiplied_bytes(workload.problem) < 32) {
    return "tile_k must span at least 32 bytes";
  }
  if (!keeps_block_multiples(candidate.config(), workload.constraints))
    return "the tile breaks the block multiples";
  if (resources_of(workload, candidate, device).blocks_per_sm == 0) {
    return "a block doesn't fit in an SM's shared memory and registers";
  }
  return launch_fault(workload.problem, candidate, device);
}

}  // namespace tilewise::gemm::triton
