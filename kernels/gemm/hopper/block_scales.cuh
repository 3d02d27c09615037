// FP8 block scales. One warp copies them beside each stage: for each block along k, a float for
// each 8 columns of B, or for each one, and then a float for each row of A. Plain copies take any
// strides and any m, where TMA would have the caller pad and transpose.
#pragma once

#include "gemm/hopper/block.cuh"
#include "gemm/scales.cuh"
#include "ptx/copy.cuh"
#include "ptx/wgmma.cuh"

namespace tilewise::kernel {

/// Of the stage's `index`th block along k.
TILEWISE_INLINE u32 b_scales_offset(const HopperParams& params, const Ring& ring, int index) {
  return ring.side_offset(params) + spec.packed_scale_bytes() + index * spec.block_scale_bytes();
}

/// A lane's share of a tile's scales. It is worked out once a tile: this warp must keep up with
/// the tensor cores on a few registers.
class ScaleCopier {
 public:
  TILEWISE_INLINE ScaleCopier(const Params& params, const Tile& tile) : params_(params) {
    const auto left_of = [](u32 first, u32 end, u32 extent) {
      return min(end - min(first, end), extent - min(lane_index(), extent));
    };
    const u32 m = tile.m() + lane_index();
    const u32 n = tile.n() + lane_index() * spec.b_scale_grain();
    const u32 columns = params.n * (spec.gated() ? 2 : 1);
    const u32 b_block = min(column_of_b(params, n), columns - 1) / spec.scale_blocks.columns;
    a_ = scale_address(params.a_scales, tile.batch, spec.gathers ? 0 : m, 0);
    b_ = scale_address(params.b_scales, tile.weights, b_block, 0);
    rows_left_ = left_of(m, tile.end_of_m(params), spec.m_extent());
    columns_left_ = spec.b_scale_grain() == 1 ? left_of(n, columns, spec.n_extent())
                                              : lane_index() * 8 < spec.n_extent();
#pragma unroll
    for (int i = 0; spec.gathers && i < a_floats; ++i) {
      rows_[i] = i * warp_size < rows_left_ ? row_of_a(params, m + i * warp_size) : 0;
    }
  }

  /// Rows past the edge get no scale: their sums are never stored.
  TILEWISE_INLINE void copy(u32 k_block, Shared shared, u32 offset) const {
    offset += lane_index() * 4;
    if constexpr (!spec.packed()) {
      copy_floats<b_floats>(params_.b_scales, b_, k_block, columns_left_, shared, offset,
                            [](int i) { return i * warp_size / (spec.gated() ? 2 : 1); });
    }
    copy_floats<a_floats>(params_.a_scales, a_, k_block, rows_left_, shared,
                          offset + spec.b_scale_bytes(),
                          [&](int i) { return spec.gathers ? rows_[i] : i * warp_size; });
  }

 private:
  static constexpr int a_floats = (spec.m_extent() + warp_size - 1) / warp_size;
  static constexpr int b_floats = (spec.b_scale_bytes() / 4 + warp_size - 1) / warp_size;

  /// `rows_on(i)` says how many rows of scales after `first` the lane's `i`th lies.
  template <int count, typename Rows>
  static TILEWISE_INLINE void copy_floats(const Scales& scales, const char* first, u32 k_block,
                                          u32 left, Shared shared, u32 offset, Rows rows_on) {
    first += k_block * scales.k_stride * scale_size;
    float widened[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const char* const source = first + rows_on(i) * scales.stride * scale_size;
      const bool wanted = i * warp_size < left;
      if constexpr (scale_size != 4) {
        widened[i] = wanted ? load_scale(source) : 0;
      } else if (wanted) {
        copy_float(shared.at(offset + i * warp_size * 4), reinterpret_cast<const float*>(source));
      }
    }
#pragma unroll
    for (int i = 0; scale_size != 4 && i < count; ++i) {
      if (i * warp_size < left) shared_at<float>(offset + i * warp_size * 4) = widened[i];
    }
  }

  const Params& params_;
  const char* a_;
  const char* b_;
  u32 rows_left_;
  u32 columns_left_;
  u32 rows_[a_floats];  // if they are gathered
};

TILEWISE_INLINE void produce_scales(const HopperParams& params, Shared shared) {
  constexpr int step_blocks = spec.tile_k / spec.scale_blocks.depth;
  const Steps steps = Steps::of_block(params);
  // A block past the end of k is all zeros, and only needs a finite scale.
  const u32 last_k_block = (params.k - 1) / spec.scale_blocks.depth;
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
      for (int i = 0; i < step_blocks; ++i) {
        copier.copy(min(step * step_blocks + i, last_k_block), shared,
                    b_scales_offset(params, ring, i));
      }
      const Barrier full = shared.stage_full(ring.stage);
      scale_size == 4 ? full.arrive_after_copies() : full.arrive();
    }
  }
  wait_for_copies();
}

/// What the partial sums of a warp's 16 rows are multiplied by, at one depth of a stage. Make it
/// while the tensor cores are busy: it reads all that it has registers for.
class PartialScales {
 public:
  /// Whether each column has its own.
  static constexpr bool by_column =
      spec.scaling == Scaling::block && (spec.swap_ab || spec.b_scale_grain() == 1);
  /// For each cell's columns, it holds their products with both rows' scales, or only their own.
  static constexpr int held_pairs =
      by_column && !spec.swap_ab ? lesser(spec.spare_registers() / (spec.tile_columns / 4), 2) : 0;
  static constexpr bool reads_late = by_column && held_pairs <= 0;

  /// `row` is where they start in the tile. `of_weights` is for a packed left operand's halves.
  TILEWISE_INLINE PartialScales(const HopperParams& params, const Ring& ring, int depth, u32 row,
                                float2 of_weights)
      : rows_{of_weights.x, of_weights.y} {
    if constexpr (spec.scaling != Scaling::block) return;
    const u32 b = b_scales_offset(params, ring, depth / spec.scale_blocks.depth);
    const u32 a = b + spec.b_scale_bytes();
    columns_ = &shared_at<float2>((spec.swap_ab ? a : b) + lane_index() % 4 * 8);
#pragma unroll
    for (int lower = 0; lower < 2 && !spec.packed(); ++lower) {
      const bool by_eights = spec.swap_ab && spec.b_scale_grain() == 8;
      // Sixteen columns of B lie in one block, unless half are gate and half up.
      const u32 index =
          by_eights ? row / 8 + (spec.gated() ? lower : 0) : row + lower * 8 + lane_index() / 4;
      rows_[lower] = shared_at<float>((spec.swap_ab ? b : a) + index * 4);
    }
#pragma unroll
    for (int i = 0; i < runs * fold; ++i)
      runs_[i] = shared_at<float>(b + (i / fold * run_columns / 8 + i % fold) * 4);
    if constexpr (held_pairs > 0) {
#pragma unroll
      for (int i = 0; i < spec.tile_columns / 8 * held_pairs; ++i) {
        const float2 pair = of_columns((held_pairs == 2 ? i / 2 : i) * 8);
        const float row = held_pairs == 2 ? rows_[i % 2] : 1;
        held_[i * 2] = row * pair.x, held_[i * 2 + 1] = row * pair.y;
      }
      pin(held_);
    }
  }

  TILEWISE_INLINE float2 of_cell(int column, int lower) const {
    if constexpr (spec.scaling != Scaling::block) return {rows_[lower], rows_[lower]};
    if constexpr (held_pairs == 2) return held_pair(column / 4 + lower);
    if constexpr (by_column) {
      const float2 pair = reads_late ? of_columns(column) : held_pair(column / 8);
      return {rows_[lower] * pair.x, rows_[lower] * pair.y};
    }
    const float scale = rows_[lower] * runs_[column / run_columns * fold + column / 8 % fold];
    return {scale, scale};
  }

 private:
  static constexpr int fold = spec.gated() ? 2 : 1;
  static constexpr int run_columns = spec.scale_run();
  static constexpr int runs = by_column ? 0 : spec.tile_columns / run_columns;

  TILEWISE_INLINE float2 of_columns(int column) const { return columns_[column / 2]; }
  TILEWISE_INLINE float2 held_pair(int i) const { return {held_[i * 2], held_[i * 2 + 1]}; }

  float rows_[2];
  float runs_[runs * fold + 1];
  float held_[held_pairs > 0 ? spec.tile_columns / 4 * held_pairs : 1];
  const float2* columns_;
};

}  // namespace tilewise::kernel
