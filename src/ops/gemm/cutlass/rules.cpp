#include "ops/gemm/cutlass/rules.hpp"

#include <bit>
#include <numeric>

#include "ops/gemm/names.hpp"

namespace tilewise::gemm::cutlass {
namespace {

using kernel::line_bytes;
using kernel::size_of;
using kernel::warpgroup_size;

/// A pipeline's stage has a barrier for "full" and one for "empty".
constexpr int stage_barrier_bytes = 16;

/// CUTLASS has the other widths only with CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED.
int widest_wgmma(int tile_n) {
  for (const int width : {256, 192, 128, 96, 64, 32}) {
    if (tile_n % width == 0) return width;
  }
  return 16;
}

int bytes_per_stage(const Problem& problem, const Config& config) {
  return (config.tile_m + config.tile_n) * config.tile_k * multiplied_bytes(problem);
}

/// The size of the kernel's SharedStorage: barriers, the epilogue's buffers and the stages, each
/// padded to the alignment of the epilogue's swizzle.
int shared_storage_bytes(const Problem& problem, const Config& config, const Resources& resources) {
  int alignment = line_bytes;
  int epilogue = line_bytes;
  int epilogue_stages = 1;
  if (config.store == StoreMethod::tma) {
    const int element = size_of(output_type(problem));
    const int store_tile = resources.store_tile_m * resources.store_tile_n;
    const int store_tiles = config.tile_m * config.tile_n / store_tile;
    const int run = (config.swap_ab ? resources.store_tile_m : resources.store_tile_n) * element;
    const int bias = (config.swap_ab ? config.tile_m : config.tile_n) * element;
    alignment = 8 * std::min(run, line_bytes);
    epilogue = std::min(store_tiles, 2) * store_tile * element +
               round_up(problem.epilogue.bias ? bias : 1, alignment);
    epilogue_stages = std::min(store_tiles, 4);
  }
  const int ring = config.stages * bytes_per_stage(problem, config);
  const int barriers = (config.stages + epilogue_stages) * stage_barrier_bytes;
  if (config.schedule == Schedule::warp_specialized) {
    // Its one tile is stored from where the stages were.
    return round_up(std::max(ring, epilogue) + barriers, alignment);
  }
  const int ordering = config.schedule == Schedule::pingpong ? 64 : 32;
  return round_up(barriers + ordering, alignment) + epilogue + ring;
}

const char* tile_fault(const Problem& problem, const Config& config) {
  if (config.tile_m < 64 || config.tile_m > 256 || config.tile_m % 64 != 0) {
    return "tile_m must be 64, 128, 192 or 256";
  }
  if (config.tile_n < 16 || config.tile_n > 256 || config.tile_n % 16 != 0) {
    return "tile_n must be at most 256, in steps of 16";
  }
  const std::int64_t depth = std::int64_t{config.tile_k} * multiplied_bytes(problem);
  if (config.tile_k > 256 || (depth != 64 && depth != 128 && depth != 256 && depth != 512)) {
    return "tile_k must be at most 256, and span 64, 128, 256 or 512 bytes";
  }
  if (config.stages < 2 || config.stages > 64) return "stages must be 2 to 64";
  if (config.schedule == Schedule::cooperative && config.tile_m % 128 != 0) {
    return "a cooperative tile needs 128 or 256 rows";
  }
  return nullptr;
}

bool is_power_of_two_to_8(int value) {
  return value >= 1 && value <= 8 && std::has_single_bit(static_cast<unsigned>(value));
}

const char* scheduler_fault(const Candidate& candidate) {
  const Config& config = candidate.config;
  if (config.schedule >= Schedule::portable) return "CUTLASS has no portable or scalar schedule";
  if (config.persistent == (config.schedule == Schedule::warp_specialized)) {
    return "the scheduler is none with the warp_specialized schedule, and with no other";
  }
  if (candidate.stream_k && config.schedule != Schedule::cooperative) {
    return "stream-K needs the cooperative schedule";
  }
  if (config.split_k < 1 || config.split_k > 256) return "split_k must be 1 to 256";
  if (config.split_k > 1 && !candidate.stream_k) return "split-K needs the stream_k scheduler";
  if (!is_power_of_two_to_8(config.swizzle)) return "swizzle must be 1, 2, 4 or 8";
  return nullptr;
}

const char* constraint_fault(const Workload& workload, const Candidate& candidate, int sms) {
  const Config& config = candidate.config;
  if (!keeps_block_multiples(config, workload.constraints))
    return "the tile breaks the block multiples";
  const Problem& problem = workload.problem;
  const int size = config.cluster_m * config.cluster_n;
  if (config.persistent) return sms != 0 && size > sms ? "it would occupy too many SMs" : nullptr;
  constexpr std::int64_t grid_limit = 65535;
  const TileGrid grid(problem, config);
  if (grid.columns * config.cluster_n > grid_limit || problem.batch > grid_limit) {
    return "so many tiles need a persistent kernel";
  }
  if (sms != 0 && grid.clusters() * size * problem.batch > sms)
    return "it would occupy too many SMs";
  return nullptr;
}

}  // namespace

std::string describe(const Candidate& candidate) {
  const bool streams = candidate.stream_k && candidate.config.split_k == 1;
  return gemm::describe(candidate.config) + (streams ? ", stream-K" : "");
}

Resources resources_of(const Problem& problem, const Config& config) {
  Resources resources{.promotes = is_fp8(problem.dtype) && !problem.fast_accumulation};
  if (config.store == StoreMethod::tma) {
    resources.store_tile_m = 64 * warpgroups_per_tile(config);
    resources.store_tile_n = std::gcd(32, config.tile_n);
  }
  resources.wgmma_n = widest_wgmma(config.tile_n);
  resources.shared_bytes = shared_storage_bytes(problem, config, resources);
  resources.accumulators =
      config.tile_m * config.tile_n / (warpgroup_size * warpgroups_per_tile(config));
  // Promotion keeps a second set of sums, which is dead by the time the epilogue needs room.
  resources.registers =
      resources.promotes ? 2 * resources.accumulators + 12 : resources.accumulators + 26;
  const int available = config.schedule == Schedule::warp_specialized ? 255 : 232;
  resources.spilled_registers = std::max(0, resources.registers - available);
  return resources;
}

int most_stages(const Problem& problem, Config config, const DeviceDescription& device) {
  const int room = device.shared_bytes_for(1);
  config.stages = std::min(max_stages, room / bytes_per_stage(problem, config));
  while (config.stages > 0 && resources_of(problem, config).shared_bytes > room) --config.stages;
  return config.stages;
}

const char* refusal(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (device.compute_capability != 90) return "it needs a Hopper GPU";
  if (is_empty(problem) || problem.k == 0) return "the problem is empty";
  if (problem.grouping != Grouping::none) return "it has no grouped GEMMs";
  if (is_ours_alone(problem)) return "it has no packed weights, other scale blocks or FP8 results";
  if (problem.scaling != Scaling::none) return "it takes no scales but alpha";
  if (problem.epilogue.residual || activation_of(problem).cutlass == nullptr) {
    return "its epilogues are a bias, ReLU and GELU";
  }
  if (workload.constraints.batch_invariant) return "it has no batch-invariant mode";
  // Unlike our own kernels, CUTLASS checks the stride of a matrix that has a single row.
  const std::int64_t a_run = problem.a_layout == Layout::row ? problem.k : problem.m;
  const std::int64_t b_run = problem.b_layout == Layout::col ? problem.k : problem.n;
  if (!workload.aligned_inputs() || !workload.aligned_output ||
      (a_run | b_run) * multiplied_bytes(problem) % row_alignment != 0) {
    return "the contiguous axes of A, B and D must be multiples of 16 bytes";
  }
  return nullptr;
}

const char* build_objection(const Problem& problem, const Candidate& candidate) {
  const Config& config = candidate.config;
  if (const char* reason = tile_fault(problem, config)) return reason;
  if (!is_power_of_two_to_8(config.cluster_m) || !is_power_of_two_to_8(config.cluster_n) ||
      config.cluster_m * config.cluster_n > DeviceDescription::largest_cluster) {
    return "cluster extents must be 1, 2, 4 or 8, with at most 8 blocks in all";
  }
  if (const char* reason = scheduler_fault(candidate)) return reason;
  if (config.store == StoreMethod::direct && problem.epilogue != Epilogue{}) {
    return "a fused epilogue needs the TMA store";
  }
  return nullptr;
}

const char* objection(const Workload& workload, const Candidate& candidate,
                      const DeviceDescription& device) {
  const Config& config = candidate.config;
  if (const char* reason = refusal(workload, device)) return reason;
  if (const char* reason = build_objection(workload.problem, candidate)) return reason;
  if (device.resident_clusters(config.cluster_m * config.cluster_n, 1) == 0) {
    return "the cluster is too large";
  }
  if (resources_of(workload.problem, config).shared_bytes > device.shared_bytes_for(1)) {
    return "the stages don't fit in shared memory";
  }
  return constraint_fault(workload, candidate, sm_limit(workload.constraints, device));
}

}  // namespace tilewise::gemm::cutlass
