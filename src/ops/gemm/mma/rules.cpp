#include "ops/gemm/mma/rules.hpp"

#include <bit>

#include "ops/gemm/native/parts.hpp"

namespace tilewise::gemm::mma {
namespace {

bool is_power_of_two(std::int64_t value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

const char* scalar_objection(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  if (config.tile_m != 1 || !is_power_of_two(config.tile_n, 1, kernel::element_threads) ||
      config.tile_k != scalar_tile_k || config.stages != 1) {
    return "the scalar kernel has one stage, and tiles of 1 x (1, 2, 4 ... 256) x 64";
  }
  if (multiplied_bytes(problem) != 2 || problem.grouping != Grouping::none || is_packed(problem)) {
    return "the scalar kernel takes 16-bit inputs without groups or packing";
  }
  if (workload.constraints.batch_invariant) return "the scalar kernel sums in another order";
  if (problem.batch * problem.m * problem.n > native::most_tiles) return "D is too large";
  return nullptr;
}

const char* tile_objection(const Workload& workload, const Config& config,
                           const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (!is_power_of_two(config.tile_m, 16, 256) || !is_power_of_two(config.tile_n, 16, 256)) {
    return "tile_m and tile_n must be 16, 32, 64, 128 or 256";
  }
  if (!is_power_of_two(std::int64_t{config.tile_k} * multiplied_bytes(problem), 32, 512)) {
    return "tile_k must span 32, 64, 128, 256 or 512 bytes";
  }
  const Block block(workload, config);
  if (config.stages < block.shape.least_stages || config.stages > block.shape.most_stages)
    return "stages must be 2 to 5, and 3 for a tile larger than 128 x 128";
  if (is_packed(problem) && block.shape.slice_bytes() % kernel::line_bytes != 0)
    return "packed weights need each warp to take whole slabs";
  const bool promotes = spec_of(workload, config).promote;
  if (config.tile_m * config.tile_n > most_sums(problem) && !block.shape.overlaps_steps)
    return "the sums don't fit in the registers";
  if (block.per_sm(device) == 0) return "the stages don't fit in shared memory";
  if (workload.constraints.batch_invariant &&
      (block.shape.slices > 1 || (promotes && block.shape.depth_bytes < kernel::scale_block))) {
    return "this tile sums in another order";
  }
  if (TileGrid(problem, config).clusters() * row_batches(problem) > native::most_tiles) {
    return "there are too many tiles";
  }
  return nullptr;
}

}  // namespace

const char* refusal(const Workload& workload, const DeviceDescription& device) {
  if (device.compute_capability < 80) return "it needs a GPU of compute capability 8.0 or later";
  const Problem& problem = workload.problem;
  if (problem.epilogue.quantize || (is_packed(problem) && is_fp8(problem.dtype))) {
    return "an FP8 result, or FP8 inputs with packed weights, need a Hopper GPU and aligned lines";
  }
  return is_empty(problem) ? "the problem is empty" : nullptr;
}

const char* objection(const Workload& workload, const Config& config,
                      const DeviceDescription& device) {
  if (const char* reason = refusal(workload, device)) return reason;
  if (!native::is_portable(config) || config.swap_ab || config.cluster_m != 1 ||
      config.cluster_n != 1 || config.store != StoreMethod::direct) {
    return "a portable or scalar kernel has no swap, clusters or TMA store";
  }
  if (config.swizzle < 1) return "swizzle must be 1 or more";
  if (const char* reason = is_scalar(config) ? scalar_objection(workload, config)
                                             : tile_objection(workload, config, device)) {
    return reason;
  }
  if (const char* reason = native::parts_objection(workload, config)) return reason;
  return native::constraint_objection(workload, config, device);
}

kernel::Spec spec_of(const Workload& workload, const Config& config) {
  kernel::Spec spec = native::spec_of(workload, config);
  // One binary takes any alignment at run time. A leaner one is for where all is aligned.
  spec.aligned_output = workload.aligned_output && !is_scalar(config) &&
                        !is_ragged(workload, false) && !is_ragged(workload, true);
  spec.left_realigned = spec.right_realigned = !spec.aligned_output;
  spec.parted = false;
  spec.persistent = true;
  spec.consumers = 1;
  if (is_scalar(config)) {
    spec.left_k_major = spec.right_k_major = true;
    spec.tile_columns = 16;
  }
  return spec;
}

bool is_ragged(const Workload& workload, bool is_b) {
  const Problem& problem = workload.problem;
  if (is_b && is_packed(problem)) return false;
  const std::int64_t length = is_k_major(problem, is_b) ? problem.k : is_b ? problem.n : problem.m;
  return !(is_b ? workload.aligned_b : workload.aligned_a) ||
         !input_format(problem, is_b).is_aligned(length, row_alignment);
}

Block::Block(const Workload& workload, const Config& config) : shape(spec_of(workload, config)) {
  const Problem& problem = workload.problem;
  const auto side_bytes = [&](bool is_b, int extent) {
    const int halves = is_b && activation_of(problem).gated ? 2 : 1;
    const int units = is_k_major(problem, is_b) ? extent : config.tile_k * halves;
    return is_ragged(workload, is_b) ? units * kernel::unit_bytes : 0;
  };
  a_side_offset = shape.stage_bytes();
  b_side_offset = a_side_offset + side_bytes(false, config.tile_m);
  stage_bytes = b_side_offset + side_bytes(true, config.tile_n);
  // A short k never reaches the last stage.
  const std::int64_t steps =
      ceil_div(ceil_div(problem.k, config.tile_k), std::max(config.split_k, 1));
  const auto stages = static_cast<int>(std::min<std::int64_t>(config.stages, steps));
  crew_bytes = round_up(std::max(stages * stage_bytes, shape.epilogue_bytes()), kernel::line_bytes);
}

Lanes::Lanes(const Workload& workload, const Config& config)
    : slots(config.tile_n), slices(kernel::element_threads / slots) {
  const Problem& problem = workload.problem;
  const bool b_is_larger = problem.n >= problem.m;
  slices_adjacent = is_k_major(problem, b_is_larger);
  // Slots that share a long line of B should share a block too. Otherwise D's rows decide.
  along_m = b_is_larger ? slices_adjacent && problem.k >= 32 : !slices_adjacent;
  loads_units =
      workload.aligned_inputs() && is_k_major(problem, false) && is_k_major(problem, true);
}

std::int64_t block_count(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  if (is_scalar(config))
    return ceil_div(problem.batch * problem.m * output_n(problem), config.tile_n);
  return ceil_div(TileGrid(problem, config).clusters() * row_batches(problem),
                  kernel::MmaShape(spec_of(workload, config)).crews);
}

}  // namespace tilewise::gemm::mma
