// FP8 block scales. One warp copies them beside each stage, a float for each row and column of the
// tile. Plain copies take any strides and any m, where TMA would have the caller pad and transpose.
#pragma once

#include "gemm/hopper/block.cuh"

namespace tilewise::kernel {

/// All of a tile's columns lie in one block of B.
constexpr bool one_column_scale =
    !spec.swap_ab && !spec.gated() && scale_block % spec.tile_columns == 0;

TILEWISE_INLINE u32 scales_offset(const HopperParams& params, const Ring& ring, int slab) {
  return params.scales_offset + ring.stage * spec.stage_scale_bytes() +
         slab * (spec.tile_rows + spec.tile_columns) * 4;
}

/// Indices are clamped: what lies past an edge scales zeros, or sums that are never stored.
template <bool of_b, int count>
TILEWISE_INLINE void copy_scales(const HopperParams& params, const Tile& tile, u32 origin,
                                 u32 k_block, u32 address) {
  const Scales& scales = of_b ? params.b_scales : params.a_scales;
  const float* source = scales.data + (of_b ? tile.weights : tile.batch) * scales.batch_stride +
                        k_block * scales.k_stride;
  const u32 last = (of_b ? params.n * (spec.gated() ? 2 : 1) : params.m) - 1;
#pragma unroll 2
  for (u32 i = lane_index(); i < count; i += warp_size) {
    const u32 index =
        of_b ? min(column_of_b(params, origin + i), last) / scale_block : min(origin + i, last);
    copy_float(address + i * 4, source + index * scales.stride);
  }
}

TILEWISE_INLINE void produce_scales(const HopperParams& params, Shared shared) {
  const Steps steps = Steps::of_block(params);
  const u32 last_k_block = (params.k - 1) / scale_block;
  TileWalk walk(params, this_team(params));
  Ring ring{shared, params.stages};
  wait_for_previous_kernel();

  Tile tile;
  for (bool more = walk.next(tile); more; more = spec.persistent && walk.next(tile)) {
#pragma unroll 1
    for (u32 step = steps.first; step < steps.first + steps.count; ++step, ring.advance()) {
      ring.wait_until_empty();
#pragma unroll 1
      for (int slab = 0; slab < spec.slabs(); ++slab) {
        const u32 k_block = min(step * spec.slabs() + slab, last_k_block);
        const u32 address = shared.at(scales_offset(params, ring, slab));
        copy_scales<spec.swap_ab, spec.tile_rows>(params, tile, tile.row, k_block, address);
        copy_scales<!spec.swap_ab, one_column_scale ? 1 : spec.tile_columns>(
            params, tile, tile.column, k_block, address + spec.tile_rows * 4);
      }
      shared.stage_full(ring.stage).arrive_after_copies();
    }
  }
  wait_for_copies();
}

/// One slab's scales for the warp's 16 rows that start at `row` of the tile.
class SlabScales {
 public:
  TILEWISE_INLINE SlabScales(const HopperParams& params, const Ring& ring, int slab, u32 row) {
    if constexpr (spec.scaling != Scaling::block) return;
    const u32 offset = scales_offset(params, ring, slab);
    columns_ = offset + spec.tile_rows * 4;
    for (int lower = 0; lower < 2; ++lower) {
      rows_[lower] = shared_at<float>(offset + (row + lower * 8 + lane_index() / 4) * 4);
      if constexpr (one_column_scale) rows_[lower] *= shared_at<float>(columns_);
    }
  }

  TILEWISE_INLINE float2 of_cell(int column, int lower) const {
    const float row = rows_[lower];
    if constexpr (spec.scaling != Scaling::block || one_column_scale) return {row, row};
    const float2 pair = shared_at<float2>(columns_ + (column + lane_index() % 4 * 2) * 4);
    // B's scale is the same across a cell, so half of the products are too.
    return spec.swap_ab ? float2{rows_[spec.gated() ? lower : 0] * pair.x,
                                 rows_[spec.gated() ? lower : 0] * pair.y}
                        : float2{row * pair.x, row * pair.x};
  }

 private:
  float rows_[2] = {1, 1};
  u32 columns_ = 0;
};

}  // namespace tilewise::kernel
