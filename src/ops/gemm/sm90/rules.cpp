#include "ops/gemm/sm90/rules.hpp"

#include <algorithm>
#include <bit>

#include "base/math.hpp"

namespace tilewise::gemm::sm90 {
namespace {

using kernel::Spec;

int consumers_of(const Config& config) {
  switch (config.schedule) {
    case Schedule::warp_specialized: return 1;
    case Schedule::pingpong: return 2;
    case Schedule::cooperative: return config.tile_m == 192 ? 3 : 2;
    case Schedule::portable: return config.tile_m / 64;
  }
  return 1;
}

int staging_bytes(const Spec& spec, int buffers) {
  return spec.staged_store && spec.persistent ? spec.consumers * buffers * kernel::chunk_bytes : 0;
}

const char* portable_objection(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  if (is_fp8(problem.dtype) && problem.k != 0) return "the portable kernel has no FP8";
  const bool square =
      config.tile_m == config.tile_n && (config.tile_m == 64 || config.tile_m == 128);
  const int tile_k = problem.dtype == DType::tf32 ? 16 : 32;
  if (!square || config.tile_k != tile_k || config.stages != 2 || config.swap_ab ||
      config.cluster_m != 1 || config.cluster_n != 1 || config.split_k != 1 ||
      config.store != StoreMethod::direct) {
    return "the portable kernel has tiles of 64x64 and 128x128, and no other choices";
  }
  return nullptr;
}

const char* shape_objection(const Workload& workload, const Config& config) {
  const int slab_k = kernel::line_bytes / multiplied_bytes(workload.problem);
  if (config.tile_m < 64 || config.tile_m > 256 || config.tile_m % 64 != 0) {
    return "tile_m must be 64, 128, 192 or 256";
  }
  if (config.tile_n < 8 || config.tile_n > 256 || config.tile_n % (config.swap_ab ? 8 : 16) != 0) {
    return "tile_n must be at most 256, in steps of 16, or of 8 if swapped";
  }
  if (config.tile_k != slab_k && config.tile_k != 2 * slab_k && config.tile_k != 4 * slab_k) {
    return "tile_k must span 128, 256 or 512 bytes";
  }
  if (config.stages < 2 || config.stages > kernel::max_stages) return "stages must be 2 to 32";
  if (config.schedule == Schedule::cooperative && config.tile_m == 64) {
    return "a cooperative tile needs 64 rows for each warpgroup";
  }
  if (config.schedule == Schedule::pingpong && !config.persistent) {
    return "ping-pong needs a persistent kernel";
  }
  return nullptr;
}

const char* cluster_objection(const Workload& workload, const Config& config,
                              const DeviceDescription& device) {
  for (const int extent : {config.cluster_m, config.cluster_n}) {
    if (extent != 1 && extent != 2 && extent != 4) return "cluster extents must be 1, 2 or 4";
  }
  if (config.cluster_m * config.cluster_n > 1 && !workload.aligned_inputs()) {
    return "multicast needs operands whose lines start on 16 bytes";
  }
  if (config.split_k < 1 || config.split_k > max_cluster_size) return "split_k must be 1 to 8";
  const int size = config.cluster_m * config.cluster_n * config.split_k;
  if (size > max_cluster_size || device.resident_clusters(size, 1) == 0) {
    return "the cluster is too large";
  }
  if (config.split_k == 1) return nullptr;
  if (workload.constraints.batch_invariant) return "split-K changes the order of the sums";
  if (config.persistent || config.store != StoreMethod::direct) {
    return "split-K takes one tile a block and stores directly";
  }
  if (std::int64_t{config.split_k - 1} * config.tile_k >= workload.problem.k) {
    return "k is too short for this split";
  }
  return nullptr;
}

const char* store_objection(const Spec& spec) {
  if (!spec.staged_store) return nullptr;
  if (!spec.aligned_output || kernel::size_of(spec.output) != 2) {
    return "the TMA store needs an aligned 16-bit output";
  }
  if (spec.gated() && (spec.swap_ab || spec.tile_columns % 32 != 0)) {
    return "a gated TMA store needs an unswapped tile in steps of 32";
  }
  return nullptr;
}

const char* constraint_objection(const Workload& workload, const Config& config,
                                 const DeviceDescription& device) {
  const Constraints& constraints = workload.constraints;
  const Problem& problem = workload.problem;
  if (!keeps_block_multiples(config, constraints)) return "the tile breaks the block multiples";
  if (problem.grouping == Grouping::contiguous &&
      constraints.group_alignment % (config.swap_ab ? config.tile_n : config.tile_m) != 0) {
    return "a tile would straddle two groups";
  }
  if (sm_limit(constraints, device) == 0) return nullptr;
  const std::int64_t clusters =
      config.persistent ? 1 : TileGrid(problem, config).clusters() * row_batches(problem);
  if (clusters * config.cluster_m * config.cluster_n * config.split_k > constraints.sms) {
    return "it would occupy too many SMs";
  }
  return nullptr;
}

}  // namespace

const char* hopper_objection(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (device.compute_capability != 90) return "the GPU is not Hopper";
  if (problem.k == 0) return "k is 0";
  // TMA interleaves the gate and up halves by whole lines.
  if (problem.epilogue.activation == Activation::swiglu &&
      (problem.b_layout != Layout::col || !workload.aligned_b)) {
    return "swiglu needs a column-major B whose columns start on multiples of 16 bytes";
  }
  // The scales and the realigned lines would need the same warp and the same side buffer.
  if (has_block_scales(problem) && !workload.aligned_inputs()) {
    return "block scales need the lines of A and B to start on multiples of 16 bytes";
  }
  return nullptr;
}

Binary binary_of(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  const bool portable = config.schedule == Schedule::portable;
  // With k = 0 nothing is read, so the portable kernel serves FP8 too.
  const bool fp8 = is_fp8(problem.dtype) && !portable;
  const bool a_k_major = problem.a_layout == Layout::row;
  const bool b_k_major = problem.b_layout == Layout::col;
  return {
      {.input = is_fp8(problem.dtype) && portable ? DType::bf16 : problem.dtype,
       .output = output_type(problem),
       .left_k_major = config.swap_ab ? b_k_major : a_k_major,
       .right_k_major = config.swap_ab ? a_k_major : b_k_major,
       .left_realigned = !portable && !(config.swap_ab ? workload.aligned_b : workload.aligned_a),
       .right_realigned = !portable && !(config.swap_ab ? workload.aligned_a : workload.aligned_b),
       .swap_ab = config.swap_ab,
       .tile_rows = config.tile_m,
       .tile_columns = config.tile_n,
       .tile_k = config.tile_k,
       .consumers = consumers_of(config),
       .pingpong = config.schedule == Schedule::pingpong,
       .persistent = config.persistent || portable,
       .split_k = config.split_k,
       .staged_store = config.store == StoreMethod::tma,
       .aligned_output = workload.aligned_output,
       .promote = fp8 && !problem.fast_accumulation,
       .scaling = fp8 ? problem.scaling : Scaling::none,
       .bias = problem.epilogue.bias,
       .activation = problem.epilogue.activation,
       .adds_c = problem.epilogue.residual,
       .grouping = problem.grouping},
      portable};
}

Config compiled_part(const Config& config) {
  return {.swap_ab = config.swap_ab,
          .tile_m = config.tile_m,
          .tile_n = config.tile_n,
          .tile_k = config.tile_k,
          .stages = 2,
          .schedule = config.schedule,
          .split_k = config.split_k,
          .persistent = config.persistent,
          .store = config.store};
}

SharedLayout shared_layout(const Spec& spec, const Config& config,
                           const DeviceDescription& device) {
  int ring = config.stages * spec.stage_bytes();
  // A block's last tile is staged in the ring.
  if (spec.staged_store && !spec.pingpong) {
    ring = std::max(ring, spec.consumers * spec.chunks() * kernel::chunk_bytes);
  }
  SharedLayout layout{.side_offset = kernel::barrier_bytes + ring};
  // Swizzled buffers start on multiples of 1024 bytes.
  layout.bytes = layout.side_offset + round_up(config.stages * spec.stage_side_bytes(), 1024);
  layout.scratch_offset = layout.bytes;

  const int room = device.shared_bytes_for(layout.bytes <= device.shared_bytes_for(2) ? 2 : 1);
  if (spec.split_k > 1) {
    const int sums = spec.consumers * 4 * spec.warp_reduction_bytes();
    if (layout.bytes + sums > room) layout.scratch_offset = kernel::barrier_bytes;
    layout.bytes = std::max(layout.bytes, layout.scratch_offset + sums);
  } else {
    layout.staging_buffers = layout.bytes + staging_bytes(spec, 2) <= room ? 2 : 1;
    layout.bytes += staging_bytes(spec, layout.staging_buffers);
  }
  return layout;
}

int most_stages(const Spec& spec, int resident_blocks, const DeviceDescription& device) {
  const int room =
      device.shared_bytes_for(resident_blocks) - kernel::barrier_bytes - staging_bytes(spec, 1);
  return std::min(room / (spec.stage_bytes() + spec.stage_side_bytes()), kernel::max_stages);
}

const char* grid_objection(const Workload& workload, const Config& config) {
  if (config.persistent) return nullptr;
  constexpr std::int64_t grid_limit = 65535;
  const Problem& problem = workload.problem;
  const bool along_rows = config.raster == Raster::m;
  const std::int64_t across = along_rows == config.swap_ab ? problem.m : problem.n;
  if (config.swizzle != 1) return "only a persistent kernel takes its tiles in bands";
  if (across > grid_limit * (along_rows ? config.tile_n : config.tile_m) ||
      row_batches(problem) * config.split_k > grid_limit) {
    return "so many tiles need a persistent kernel";
  }
  return nullptr;
}

// Inlined whole, these two build only the parts of a Spec that they read.
[[gnu::flatten]] const char* objection(const Workload& workload, const Config& config,
                                       const DeviceDescription& device) {
  if (config.swizzle < 1) return "swizzle must be 1 or more";
  if (config.schedule == Schedule::portable) {
    if (device.compute_capability < 80) return "the portable kernel needs sm_80 or later";
    if (const char* reason = portable_objection(workload, config)) return reason;
    return constraint_objection(workload, config, device);
  }
  if (const char* reason = hopper_objection(workload, device)) return reason;
  if (const char* reason = shape_objection(workload, config)) return reason;
  if (const char* reason = cluster_objection(workload, config, device)) return reason;
  if (const char* reason = grid_objection(workload, config)) return reason;
  const Spec spec = binary_of(workload, config).spec;
  if (config.stages > spec.most_stages()) return "the stages don't fit in shared memory";
  if (const char* reason = store_objection(spec)) return reason;
  if (!spec.fits_registers()) return "the sums don't fit in the registers";
  if (shared_layout(spec, config, device).bytes > device.shared_bytes_for(1)) {
    return "the stages don't fit in shared memory";
  }
  return constraint_objection(workload, config, device);
}

bool starts_on_idle_gpu(const Problem& problem, const Config& config) {
  // About 65 µs of 16-bit multiplications.
  constexpr double long_work = 8e10;
  return config.cluster_m * config.cluster_n * config.split_k == 1 &&
         operations(problem) * multiplied_bytes(problem) > long_work;
}

[[gnu::flatten]] KernelTraits traits_of(const Workload& workload, const Config& config,
                                        const DeviceDescription& device) {
  const Spec spec = binary_of(workload, config).spec;
  if (config.schedule == Schedule::portable) {
    constexpr int padded_line_bytes = 80;
    return {.config = config,
            .threads = spec.consumers * kernel::warpgroup_size,
            .consumers = spec.consumers,
            .shared_bytes = 2 * (config.tile_m + config.tile_n) * padded_line_bytes,
            .register_occupancy = spec.portable_occupancy()};
  }
  const SharedLayout layout = shared_layout(spec, config, device);
  return {.config = config,
          .threads = spec.threads(),
          .consumers = spec.consumers_per_tile(),
          .shared_bytes = layout.bytes,
          .register_occupancy = spec.register_occupancy(),
          .overlaps_store = spec.pingpong || spec.deferred_store(),
          .promotes = spec.promote,
          .reduces_in_ring = spec.split_k > 1 && layout.scratch_offset == kernel::barrier_bytes};
}

}  // namespace tilewise::gemm::sm90
