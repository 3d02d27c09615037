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
/// the tensor cores on a few registers. It can't by single floats, so it takes four where it may.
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
    if (a_floats > 1 && !spec.gathers) a_by_fours_ = regroup(params.a_scales, a_, rows_left_);
    if (b_floats > 1 && !spec.gated() && !spec.packed())
      b_by_fours_ = regroup(params.b_scales, b_, columns_left_);
#pragma unroll
    for (int i = 0; spec.gathers && i < a_floats; ++i) {
      rows_[i] = i * warp_size < rows_left_ ? row_of_a(params, m + i * warp_size) : 0;
    }
  }

  /// Rows past the edge get no scale: their sums are never stored.
  TILEWISE_INLINE void copy(u32 k_block, Shared shared, u32 offset) const {
    const u32 a_offset = offset + spec.b_scale_bytes();
    if (b_by_fours_) {
      copy_fours<b_floats>(params_.b_scales, b_, k_block, columns_left_, shared.at(offset));
    } else if constexpr (!spec.packed()) {
      copy_floats<b_floats>(params_.b_scales, b_, k_block, columns_left_, shared, offset,
                            [](int i) { return i * warp_size / (spec.gated() ? 2 : 1); });
    }
    if (a_by_fours_) {
      copy_fours<a_floats>(params_.a_scales, a_, k_block, rows_left_, shared.at(a_offset));
    } else {
      copy_floats<a_floats>(params_.a_scales, a_, k_block, rows_left_, shared, a_offset,
                            [&](int i) { return spec.gathers ? rows_[i] : i * warp_size; });
    }
  }

 private:
  static constexpr int a_floats = (spec.m_extent() + warp_size - 1) / warp_size;
  static constexpr int b_floats = (spec.b_scale_bytes() / 4 + warp_size - 1) / warp_size;

  /// If the tile's scales lie side by side in whole units, moves the lane to its first unit.
  static TILEWISE_INLINE bool regroup(const Scales& scales, const char*& first, u32& left) {
    const u32 all_left = held_uniform(left);
    const u32 start = held_uniform(static_cast<u32>(reinterpret_cast<u64>(first)));
    if (scale_size != 4 || scales.stride != 1 || start % unit_bytes != 0 ||
        (scales.k_stride | all_left) % 4 != 0) {
      return false;
    }
    first += lane_index() * (unit_bytes - 4);
    left = all_left - min(lane_index() * 4, all_left);
    return true;
  }

  template <int floats>
  static TILEWISE_INLINE void copy_fours(const Scales& scales, const char* first, u32 k_block,
                                         u32 left, u32 address) {
    const u64 source = reinterpret_cast<u64>(first) + k_block * scales.k_stride * 4;
#pragma unroll
    for (int row = 0; row < floats * warp_size; row += 4 * warp_size) {
      copy_unit_if<false>(row < left, address + lane_index() * unit_bytes + row * 4,
                          source + row * 4, unit_bytes);
    }
  }

  /// `rows_on(i)` says how many rows of scales after `first` the lane's `i`th lies.
  template <int count, typename Rows>
  static TILEWISE_INLINE void copy_floats(const Scales& scales, const char* first, u32 k_block,
                                          u32 left, Shared shared, u32 offset, Rows rows_on) {
    first += k_block * scales.k_stride * scale_size;
    offset += lane_index() * 4;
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
  bool a_by_fours_ = false;
  bool b_by_fours_ = false;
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
/// before waiting for them: it reads all that it has registers for.
class PartialScales {
 public:
  /// Whether each column has its own.
  static constexpr bool by_column =
      spec.scaling == Scaling::block && (spec.swap_ab || spec.b_scale_grain() == 1);
  /// With registers for all of those, it reads them before the round takes up shared memory.
  static constexpr bool reads_early =
      by_column && !spec.swap_ab && spec.spare_registers() >= spec.tile_columns / 4;
  static constexpr bool reads_late = by_column && !reads_early;

  /// Where a lane's scales lie among a block's. Hidden, or each round would work that out again.
  struct Places {
    /// `row` is where the warp's rows start in the tile.
    TILEWISE_INLINE explicit Places(u32 row) {
      if constexpr (spec.scaling != Scaling::block) return;
      constexpr u32 of_a = spec.b_scale_bytes();
      const u32 index = by_eights ? row / 8 : row + lane_index() / 4;
      if (!spec.packed()) rows = hidden((spec.swap_ab ? 0 : of_a) + index * 4);
      if (by_column) columns = hidden((spec.swap_ab ? of_a : 0) + lane_index() % 4 * 8);
    }

    u32 rows = 0;
    u32 columns = 0;
  };

  PartialScales() = default;

  /// For the warp's rows in that `block` of 64. `of_weights` is for a packed left operand's halves.
  TILEWISE_INLINE PartialScales(const HopperParams& params, const Ring& ring, Places places,
                                int depth, int block, float2 of_weights)
      : rows_{of_weights.x, of_weights.y} {
    if constexpr (spec.scaling != Scaling::block) return;
    const u32 b = b_scales_offset(params, ring, depth / spec.scale_blocks.depth);
    columns_ = &shared_at<float2>(b + places.columns);
#pragma unroll
    for (int lower = 0; lower < 2 && !spec.packed(); ++lower) {
      // Sixteen columns of B lie in one block, unless half are gate and half up.
      const int index = by_eights ? block * block_rows / 8 + (spec.gated() ? lower : 0)
                                  : block * block_rows + lower * 8;
      rows_[lower] = (&shared_at<float>(b + places.rows))[index];
    }
#pragma unroll
    for (int i = 0; i < runs * fold; ++i)
      runs_[i] = shared_at<float>(b + (i / fold * run_columns / 8 + i % fold) * 4);
    if constexpr (reads_early) {
#pragma unroll
      for (int i = 0; i < spec.tile_columns / 4; i += 2) {
        const float2 pair = columns_[i * 2];
        held_[i] = pair.x, held_[i + 1] = pair.y;
      }
      pin(held_);
    }
  }

  TILEWISE_INLINE float2 of_cell(int column, int lower) const {
    if constexpr (spec.scaling != Scaling::block) return {rows_[lower], rows_[lower]};
    if constexpr (by_column) {
      const float2 pair =
          reads_late ? columns_[column / 2] : float2{held_[column / 4], held_[column / 4 + 1]};
      return {rows_[lower] * pair.x, rows_[lower] * pair.y};
    }
    const float scale = rows_[lower] * runs_[column / run_columns * fold + column / 8 % fold];
    return {scale, scale};
  }

 private:
  static constexpr bool by_eights = spec.swap_ab && spec.b_scale_grain() == 8;
  static constexpr int fold = spec.gated() ? 2 : 1;
  static constexpr int run_columns = spec.scale_run();
  static constexpr int runs = by_column ? 0 : spec.tile_columns / run_columns;

  float rows_[2];
  float runs_[runs * fold + 1];
  float held_[reads_early ? spec.tile_columns / 4 : 1];
  const float2* columns_;
};

}  // namespace tilewise::kernel
