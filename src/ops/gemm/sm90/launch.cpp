#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::sm90 {
namespace {

using kernel::u32;

struct Axis {
  std::int64_t extent;
  /// In elements. The first axis is contiguous.
  std::int64_t stride;
  int box;
};

struct MapElement {
  cuda::TensorMapType type;
  int bytes;

  MapElement(cuda::TensorMapType given_type, int size) : type(given_type), bytes(size) {}
  // TMA rounds FP32 to TF32 on the way; the tensor cores alone would truncate it.
  explicit MapElement(DType of)
      : type(of == DType::tf32 ? cuda::TensorMapType::tfloat32
             : is_fp8(of)      ? cuda::TensorMapType::uint8
                               : cuda::TensorMapType::uint16),
        bytes(kernel::size_of(of)) {}
};

kernel::TensorMap encoded(const void* data, MapElement element, bool swizzled,
                          std::initializer_list<Axis> axes) {
  constexpr std::size_t most_axes = 5;
  std::uint64_t extents[most_axes];
  std::uint64_t strides[most_axes];
  std::uint32_t box[most_axes];
  constexpr std::uint32_t every_element[most_axes] = {1, 1, 1, 1, 1};
  u32 rank = 0;
  for (const Axis& axis : axes) {
    extents[rank] = axis.extent;
    // An axis of one element may have an unaligned stride, which TMA would refuse.
    strides[rank] = round_up(axis.stride * element.bytes, row_alignment);
    box[rank++] = axis.box;
  }
  cuda::TensorMap map;
  cuda::check(cuda::driver().tensor_map_encode_tiled(
                  &map, element.type, rank, data, extents, strides + 1, box, every_element,
                  cuda::TensorMapInterleave::none,
                  swizzled ? cuda::TensorMapSwizzle::bytes_128 : cuda::TensorMapSwizzle::none,
                  cuda::TensorMapL2Promotion::bytes_128, cuda::TensorMapFill::zeros),
              "describing a matrix to TMA");
  kernel::TensorMap copy;
  std::memcpy(&copy, &map, sizeof(copy));
  return copy;
}

/// Boxes whose lines are 128 bytes long are swizzled.
kernel::TensorMap tensor_map(const void* data, DType type, std::initializer_list<Axis> axes) {
  const bool swizzled = axes.begin()->box * kernel::size_of(type) == kernel::line_bytes;
  return encoded(data, MapElement(type), swizzled, axes);
}

/// For `store_lines`.
kernel::TensorMap wrapping_map(const void* data, DType type, Axis along, Axis lines) {
  constexpr std::int64_t far = kernel::far_line;
  const std::int64_t back = (std::int64_t{1} << 34) / kernel::size_of(type) - lines.stride;
  if (back <= 0) reject("D's rows are 16 GiB apart or more, which is too far for unpadded groups");
  return tensor_map(data, type,
                    {along,
                     {far, lines.stride, lines.box},
                     {lines.extent + 1, lines.stride, 1},
                     {far + 1, back, 1}});
}

/// Of a packed B's codes or scales. A box has `step_bytes` of each of the tile's strips.
kernel::TensorMap strips_map(const void* data, const Problem& problem, const kernel::Spec& spec,
                             std::int64_t strip_bytes, std::int64_t step_bytes) {
  const MapElement element(cuda::TensorMapType::uint64, 8);
  const std::int64_t strips = ceil_div(problem.n, kernel::strip_columns);
  const std::int64_t pitch = strip_bytes / element.bytes;
  const int box = spec.tile_rows / kernel::strip_columns;
  const Axis along{pitch, 1, static_cast<int>(step_bytes / element.bytes)};
  const Axis batch{problem.batch, strips * pitch, 1};
  if (!spec.gated()) return encoded(data, element, false, {along, {strips, pitch, box}, batch});
  return encoded(
      data, element, false,
      {along, {1, pitch, 1}, {2, strips / 2 * pitch, 2}, {strips / 2, pitch, box / 2}, batch});
}

Axis batch_axis(const kernel::Matrix& matrix, std::int64_t count) {
  return {matrix.batch_stride == 0 ? 1 : count, matrix.batch_stride, 1};
}

/// A gated weight's two halves arrive interleaved by eights, so that one thread holds both.
kernel::TensorMap k_major_map(const void* data, const kernel::Spec& spec, std::int64_t depth,
                              const Axis& lines, const Axis& batch, bool gated) {
  const Axis k{depth, 1, spec.slab_k()};
  if (!gated) return tensor_map(data, spec.input, {k, lines, batch});
  return tensor_map(data, spec.input,
                    {k,
                     {8, lines.stride, 8},
                     {2, lines.stride * lines.extent / 2, 2},
                     {lines.extent / 16, lines.stride * 8, lines.box / 16},
                     batch});
}

/// Fills in how the left or right operand is loaded.
void describe_source(const Call& call, const kernel::Spec& spec, bool left, kernel::Source& source,
                     kernel::TensorMap (&maps)[2]) {
  const Problem& problem = call.workload.problem;
  const bool is_b = left == spec.swap_ab;
  const kernel::Matrix& matrix = is_b ? call.params.b : call.params.a;
  const std::int64_t extent = is_b ? problem.n : problem.m;
  const int tile = left ? spec.tile_rows : spec.tile_columns;
  const Axis batch = batch_axis(matrix, input_batches(problem, is_b));
  const auto map_of = [&](int lines) {
    return k_major_map(matrix.data, spec, problem.k, {extent, matrix.stride, lines}, batch,
                       is_b && spec.gated());
  };

  source = {.extent = static_cast<u32>(extent),
            .edge_origin = ~u32{0},
            .batch_step = matrix.batch_stride == 0 ? 0U : 1U,
            .constant = is_b && call.constant_b};
  if (left ? spec.left_realigned : spec.right_realigned) return;
  if (is_b && spec.packed()) {
    const kernel::PackedLayout layout = spec.packed_layout();
    source.batch_step = 1;
    maps[0] = strips_map(matrix.data, problem, spec, layout.strip_bytes(problem.k),
                         layout.strip_bytes(spec.tile_k));
    maps[1] =
        strips_map(call.params.group_scales, problem, spec, layout.strip_scale_bytes(problem.k),
                   layout.strip_scale_bytes(spec.tile_k));
  } else if (!is_b && spec.grouping == Grouping::unpadded) {
    if (spec.gathers) return;
    maps[0] = map_of(tile);
    maps[1] = spec.skips_padding() ? map_of(kernel::padding_rows) : maps[0];
  } else if (spec.grouping == Grouping::along_k) {
    const Axis lines{spec.slab_k(), matrix.stride, spec.slab_k()};
    maps[0] = maps[1] = tensor_map(matrix.data, spec.input,
                                   {{extent, 1, 64}, lines, {problem.k, matrix.stride, 1}});
  } else if (left ? spec.left_k_major : spec.right_k_major) {
    const int cut = static_cast<int>(extent % tile);
    source.edge_origin = static_cast<u32>(extent - cut);
    maps[0] = map_of(cut == extent ? cut : tile);
    maps[1] = cut == 0 || cut == extent ? maps[0] : map_of(cut);
    if (!is_b && spec.skips_padding()) maps[1] = map_of(kernel::padding_rows);
  } else {
    maps[0] = maps[1] =
        tensor_map(matrix.data, spec.input,
                   {{extent, 1, 64}, {problem.k, matrix.stride, spec.slab_k()}, batch});
  }
}

/// Lines that no other cluster wants may leave L2 first.
kernel::CachePolicy cache_policy(const Problem& problem, const kernel::Spec& spec,
                                 const kernel::TileOrder& order, bool left) {
  // Where a group usually fits one tile, its weights only pass through.
  const bool read_once =
      spec.grouping != Grouping::none && spec.grouping != Grouping::along_k
          ? left == spec.swap_ab && rows_per_group(problem) < 1.25 * spec.m_extent()
          : problem.batch == 1 && (left ? order.columns : order.rows) == 1;
  return read_once ? kernel::CachePolicy::evict_first : kernel::CachePolicy::none;
}

kernel::TensorMap chunk_map(const Call& call, const kernel::Spec& spec, int columns) {
  const kernel::Params& params = call.params;
  const Axis along{params.n, 1, spec.swap_ab ? kernel::block_rows : columns};
  const Axis lines{params.m, params.d.stride, spec.swap_ab ? columns : kernel::block_rows};
  if (spec.grouping == Grouping::unpadded)
    return wrapping_map(params.d.data, spec.output, along, lines);
  return tensor_map(params.d.data, spec.output,
                    {along, lines, batch_axis(params.d, row_batches(call.workload.problem))});
}

}  // namespace

kernel::HopperParams hopper_params(const native::LaunchPlan& plan, const Call& call) {
  const auto& [config, binary, order, splits, parts, launch, layout] = plan;
  const kernel::Spec& spec = binary.spec;
  kernel::HopperParams params{};
  static_cast<kernel::Params&>(params) = plan.params_for(call);
  params.a = call.params.a;
  params.b = call.params.b;
  params.team_size = launch.cluster.x;
  params.team_size_log2 = std::countr_zero(params.team_size);
  params.team_rows_log2 = std::countr_zero(static_cast<u32>(config.cluster_m));
  params.stages = config.stages;
  params.side_offset = layout.side_offset;
  params.scratch_offset = layout.scratch_offset;
  params.staging_buffers = layout.staging_buffers;
  params.constant_groups = call.constant_groups;
  params.read_next = call.read_next.data();
  params.read_next_bytes = call.read_next.size();

  describe_source(call, spec, true, params.left, params.left_maps);
  describe_source(call, spec, false, params.right, params.right_maps);
  for (int i = 0; i < config.cluster_n; ++i) params.left.sharer_mask |= 1 << i * config.cluster_m;
  params.right.sharer_mask = (1 << config.cluster_m) - 1;
  params.left.policy = cache_policy(call.workload.problem, spec, order, true);
  params.right.policy = cache_policy(call.workload.problem, spec, order, false);
  if (spec.staged_store) {
    const int rest = spec.output_columns() % kernel::chunk_columns;
    if (rest != spec.output_columns())
      params.chunk_map = chunk_map(call, spec, kernel::chunk_columns);
    if (rest != 0) params.last_chunk_map = chunk_map(call, spec, rest);
  }
  return params;
}

}  // namespace tilewise::gemm::sm90
