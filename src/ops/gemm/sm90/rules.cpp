#include "ops/gemm/sm90/rules.hpp"

#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/native/parts.hpp"

namespace tilewise::gemm::sm90 {
namespace {

using kernel::Spec;

int staging_bytes(const Spec& spec, int buffers) {
  return spec.staged_store && spec.persistent ? spec.consumers * buffers * kernel::chunk_bytes : 0;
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
  if (is_packed(workload.problem) && !config.swap_ab) return "packed weights need a swapped tile";
  if (workload.problem.epilogue.quantize &&
      (config.swap_ab || config.tile_n != 256 || config.store != StoreMethod::direct)) {
    return "a quantised result needs an unswapped tile of 256 columns, stored directly";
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
  if (const char* reason = native::parts_objection(workload, config)) return reason;
  const int team = config.cluster_m * config.cluster_n;
  const int parts = native::parts_of(config);
  if (parts > 1 && config.swap_ab) return "a split of more than 8 takes unswapped tiles";
  if (const int size = team * config.split_k / parts;
      size > max_cluster_size || device.resident_clusters(size, 1) == 0) {
    return "the cluster is too large";
  }
  if (config.split_k > 1 && (config.persistent || config.store != StoreMethod::direct)) {
    return "split-K takes one tile a block and stores directly";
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

}  // namespace

const char* refusal(const Workload& workload, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (!runs_on(device)) return "the GPU is not Hopper";
  if (problem.k == 0) return "k is 0";
  // TMA interleaves the gate and up halves by whole lines.
  if (activation_of(problem).gated && (problem.b_layout != Layout::col || !workload.aligned_b)) {
    return "swiglu needs a column-major B whose columns start on multiples of 16 bytes";
  }
  // The scales and the realigned lines would need the same warp and the same side buffer.
  if (has_block_scales(problem) && !workload.aligned_inputs()) {
    return "block scales need the lines of A and B to start on multiples of 16 bytes";
  }
  if ((is_packed(problem) || has_open_groups(problem)) && !workload.aligned_inputs()) {
    return "packed weights and such groups need lines that start on multiples of 16 bytes";
  }
  return nullptr;
}

Config compiled_part(const Config& config) {
  if (native::is_portable(config)) return mma::compiled_part(config);
  return {.swap_ab = config.swap_ab,
          .tile_m = config.tile_m,
          .tile_n = config.tile_n,
          .tile_k = config.tile_k,
          .stages = 2,
          .schedule = config.schedule,
          .split_k = std::min(config.split_k, max_cluster_size + 1),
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
    layout.staging_buffers = spec.most_staging_buffers();
    while (layout.staging_buffers > 1 &&
           layout.bytes + staging_bytes(spec, layout.staging_buffers) > room) {
      layout.staging_buffers /= 2;
    }
    layout.bytes += staging_bytes(spec, layout.staging_buffers);
  }
  return layout;
}

int most_stages(const Spec& spec, int resident_blocks, const DeviceDescription& device,
                int staging_buffers) {
  const int room = device.shared_bytes_for(resident_blocks) - kernel::barrier_bytes -
                   staging_bytes(spec, staging_buffers);
  return std::min(room / (spec.stage_bytes() + spec.stage_side_bytes()), kernel::max_stages);
}

const char* grid_objection(const Workload& workload, const Config& config) {
  if (config.persistent) return nullptr;
  constexpr std::int64_t grid_limit = 65535;
  const Problem& problem = workload.problem;
  const bool along_rows = config.raster == Raster::m;
  const std::int64_t across = along_rows == config.swap_ab ? problem.m : problem.n;
  if (config.swizzle != 1) return "only a persistent kernel takes its tiles in bands";
  if (problem.grouping == Grouping::unpadded) return nullptr;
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
  if (const char* reason = refusal(workload, device)) return reason;
  if (const char* reason = shape_objection(workload, config)) return reason;
  if (const char* reason = cluster_objection(workload, config, device)) return reason;
  if (const char* reason = grid_objection(workload, config)) return reason;
  const Spec spec = native::spec_of(workload, config);
  if (config.stages > spec.most_stages()) return "the stages don't fit in shared memory";
  if (const char* reason = store_objection(spec)) return reason;
  if (spec.scaling == Scaling::block && spec.gated() && !spec.swap_ab &&
      workload.problem.n % spec.scale_run() != 0) {
    return "the up columns would start inside a run that shares a scale";
  }
  if (!spec.fits_registers()) return "the sums don't fit in the registers";
  if (shared_layout(spec, config, device).bytes > device.shared_bytes_for(1)) {
    return "the stages don't fit in shared memory";
  }
  return native::constraint_objection(workload, config, device);
}

[[gnu::flatten]] KernelTraits traits_of(const Workload& workload, const Config& config,
                                        const DeviceDescription& device) {
  const Spec spec = native::spec_of(workload, config);
  const SharedLayout layout = shared_layout(spec, config, device);
  return {.config = config,
          .threads = spec.threads(),
          .consumers = spec.consumers_per_tile(),
          .shared_bytes = layout.bytes,
          .register_occupancy = spec.register_occupancy(),
          .overlaps_store = spec.pingpong || spec.deferred_store() || layout.staging_buffers > 2,
          .promotes = spec.promote,
          .reduces_in_ring = spec.split_k > 1 && layout.scratch_offset == kernel::barrier_bytes};
}

}  // namespace tilewise::gemm::sm90
