// FP8 block scales. One warp copies them beside each stage: for each slab, a float for each 8
// columns of B and then one for each row of A. Plain copies take any strides and any m, where TMA
// would have the caller pad and transpose.
#pragma once

#include "gemm/hopper/block.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

TILEWISE_INLINE u32 b_scales_offset(const HopperParams& params, const Ring& ring, int slab) {
  return params.side_offset + ring.stage * spec.stage_side_bytes() + slab * spec.slab_scale_bytes();
}

constexpr int b_scale_bytes = warp_size * 4;

/// A lane's share of a tile's scales. It is worked out once a tile: this warp must keep up with
/// the tensor cores on a few registers.
class ScaleCopier {
 public:
  TILEWISE_INLINE ScaleCopier(const Params& params, const Tile& tile) : params_(params) {
    const u32 m = tile.m() + lane_index();
    const u32 last_column = params.n * (spec.gated() ? 2 : 1) - 1;
    const u32 b_block =
        min(column_of_b(params, tile.n() + lane_index() * 8), last_column) / scale_block;
    a_ = params.a_scales.data + tile.batch * params.a_scales.batch_stride +
         m * params.a_scales.stride;
    b_ = params.b_scales.data + tile.weights * params.b_scales.batch_stride +
         b_block * params.b_scales.stride;
    rows_left_ =
        min(params.m - min(m, params.m), spec.m_extent() - min(lane_index(), spec.m_extent()));
  }

  /// Rows past the edge get no scale: their sums are never stored.
  TILEWISE_INLINE void copy(u32 k_block, u32 address) const {
    address += lane_index() * 4;
    if (lane_index() * 8 < spec.n_extent())
      copy_float(address, b_ + k_block * params_.b_scales.k_stride);
    const float* a = a_ + k_block * params_.a_scales.k_stride;
#pragma unroll
    for (int row = 0; row < spec.m_extent(); row += warp_size) {
      if (row < rows_left_) copy_float(address + b_scale_bytes + row * 4, a);
      a += warp_size * params_.a_scales.stride;
    }
  }

 private:
  const Params& params_;
  const float* a_;
  const float* b_;
  u32 rows_left_;
};

TILEWISE_INLINE void produce_scales(const HopperParams& params, Shared shared) {
  const Steps steps = Steps::of_block(params);
  // A slab past the end of k is all zeros, and only needs a finite scale.
  const u32 last_k_block = (params.k - 1) / scale_block;
  TileWalk walk(params, this_team(params));
  Ring ring{shared, params.stages};
  wait_for_previous_kernel();

  Tile tile;
  for (bool more = walk.next(tile); more; more = spec.persistent && walk.next(tile)) {
    const ScaleCopier copier(params, tile);
#pragma unroll 1
    for (u32 step = steps.first; step < steps.first + steps.count; ++step, ring.advance()) {
      ring.wait_until_empty();
#pragma unroll 1
      for (int slab = 0; slab < spec.slabs(); ++slab) {
        copier.copy(min(step * spec.slabs() + slab, last_k_block),
                    shared.at(b_scales_offset(params, ring, slab)));
      }
      shared.stage_full(ring.stage).arrive_after_copies();
    }
  }
  wait_for_copies();
}

/// One slab's scales for the warp's 16 rows that start at `row` of the tile. Make it while the
/// tensor cores are busy: it reads all that it has registers for.
class SlabScales {
 public:
  TILEWISE_INLINE SlabScales(const HopperParams& params, const Ring& ring, int slab, u32 row) {
    if constexpr (spec.scaling != Scaling::block) return;
    const u32 b = b_scales_offset(params, ring, slab);
    a_ = b + b_scale_bytes;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      // Sixteen columns of B lie in one block, unless half are gate and half up.
      rows_[lower] = shared_at<float>(spec.swap_ab ? b + (row / 8 + (spec.gated() ? lower : 0)) * 4
                                                   : a_ + (row + lower * 8 + lane_index() / 4) * 4);
    }
#pragma unroll
    for (int run = 0; run < runs; ++run)
      runs_[run] = shared_at<float>(b + run * run_columns / 8 * 4);
  }

  TILEWISE_INLINE float2 of_cell(int column, int lower) const {
    if constexpr (spec.scaling != Scaling::block) return {1, 1};
    if constexpr (spec.swap_ab) {
      const float2 pair = shared_at<float2>(a_ + (column + lane_index() % 4 * 2) * 4);
      return {rows_[lower] * pair.x, rows_[lower] * pair.y};
    }
    const float scale = rows_[lower] * runs_[column / run_columns];
    return {scale, scale};
  }

 private:
  static constexpr int run_columns = spec.scale_run();
  static constexpr int runs = spec.swap_ab ? 0 : spec.tile_columns / run_columns;

  float rows_[2];
  float runs_[runs + 1];
  u32 a_;
};

}  // namespace tilewise::kernel
