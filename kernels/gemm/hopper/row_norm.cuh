// An RMSNorm of A, folded in: (a / rms · w) · B = (a · w) · B / rms.
//
// One warp multiplies each stage of A by the norm's weight where it lies, and sums its squares. A
// comes from L2 and B from DRAM, so that is done before the stage could have been used.
#pragma once

#include "gemm/hopper/mainloop.cuh"
#include "ptx/mma.cuh"
#include "ptx/pair.cuh"
#include "ptx/tma.cuh"

namespace tilewise::kernel {

/// Lines of a float for each row of A. The first has this block's sum of its squares, and in the
/// end its factor. The others have each split's sum.
TILEWISE_INLINE u32 norm_slot(const HopperParams& params, u32 line, u32 row) {
  return params.side_offset + params.stages * spec.stage_side_bytes() +
         (line * spec.tile_columns + row) * 4;
}

/// Each lane takes two neighbouring units of every eighth row, which no swizzle puts in one bank.
class RowNorm {
 public:
  static TILEWISE_INLINE void prepare_barriers(Shared shared) {
    shared.factors_ready().init(1);
    shared.squares_arrived().init(1);
    shared.squares_arrived().arrive_expecting(spec.split_k * spec.tile_columns * 4);
  }

  static TILEWISE_INLINE void run(const HopperParams& params, Shared shared) {
    RowNorm norm(params, shared);
    // In a model the weight comes from DRAM, and only L2 may be asked so early.
    norm.for_weight_lines(prefetch_line);
    wait_for_barriers(params);
    wait_for_previous_kernel();
    norm.for_weight_lines(prefetch_nearby);

    TileWalk walk(params, this_team(params));
    Tile tile;
    walk.next(tile);
    norm.weigh_tile</*sums_squares=*/true>();
    wait_for_splits(params);
    norm.publish_factors();
    // Every tile has all the rows of A, so the factors hold for the rest.
    while (spec.persistent && walk.next(tile)) norm.weigh_tile</*sums_squares=*/false>();
  }

  /// For a consumer, once a tile's sums are finished.
  static TILEWISE_INLINE void divide(const HopperParams& params, Shared shared, Sums& sums) {
    shared.factors_ready().wait(0);
#pragma unroll
    for (int i = 0; i < spec.tile_columns / 2; i += 2) {
      const float2 factors = shared_at<float2>(norm_slot(params, 0, i / 4 * 8 + quad_lane() * 2));
#pragma unroll
      for (BlockSums& block : sums) block[i] *= factors.x, block[i + 1] *= factors.y;
    }
  }

 private:
  static constexpr int lane_units = 2 * lesser(spec.slabs(), 2);  // of a row, at a time
  static constexpr int unit_elements = unit_bytes / 2;

  TILEWISE_INLINE RowNorm(const HopperParams& params, Shared shared)
      : params_(params), steps_(Steps::of_block(params)), ring_{shared, params.stages} {}

  static TILEWISE_INLINE u32 quad_lane() { return lane_index() % 4; }
  static TILEWISE_INLINE u32 lane_row() { return lane_index() / 4; }

  TILEWISE_INLINE const u16* weight_at(u32 k) const {
    return static_cast<const u16*>(params_.norm.weight) + k;
  }

  template <typename Visit>
  TILEWISE_INLINE void for_weight_lines(Visit visit) const {
    const u32 end = min((steps_.first + steps_.count) * spec.tile_k, params_.k);
#pragma unroll 1
    for (u32 k = steps_.first * spec.tile_k + lane_index() * spec.slab_k(); k < end;
         k += warp_size * spec.slab_k()) {
      visit(weight_at(k));
    }
  }

  template <bool sums_squares>
  TILEWISE_INLINE void weigh_tile() {
#pragma unroll 1
    for (u32 step = steps_.first; step < steps_.first + steps_.count; ++step, ring_.advance()) {
#pragma unroll 1
      for (u32 slab = 0; slab < spec.slabs(); slab += lane_units / 2) {
        weigh_slabs<sums_squares>(step, slab);
      }
      publish_to_tma();
      __syncwarp();
      if (elect_one()) ring_.shared.stage_full(ring_.stage).arrive();
    }
  }

  template <bool sums_squares>
  TILEWISE_INLINE void weigh_slabs(u32 step, u32 slab) {
    const bool is_first = step == steps_.first && slab == 0;
    const u32 unit = quad_lane() * 2;
    uint4 weights[lane_units];
#pragma unroll
    for (int i = 0; i < lane_units; ++i) {
      const u32 k =
          step * spec.tile_k + (slab + i / 2) * spec.slab_k() + (unit + i % 2) * unit_elements;
      weights[i] = k < params_.k ? *reinterpret_cast<const uint4*>(weight_at(k)) : uint4{};
    }
    const u32 first = ring_.right() + slab * spec.right_slab_bytes() + lane_row() * line_bytes +
                      (unit ^ lane_row()) * unit_bytes;
    if (slab == 0) ring_.shared.rows_landed(ring_.stage).wait(ring_.parity);
#pragma unroll 2
    for (u32 row = 0; row < spec.tile_columns; row += 8) {
      float* const own = &shared_at<float>(norm_slot(params_, 0, row + lane_row()));
      const float before = is_first ? 0 : *own;
      const float squares = weigh_rows(first + row * line_bytes, weights);
      if (sums_squares && quad_lane() == lane_row() / 2) *own = before + squares;
    }
  }

  /// Rows past the last hold anything, but reach no other row's result.
  TILEWISE_INLINE float weigh_rows(u32 first, const uint4 (&weights)[lane_units]) const {
    const auto address = [&](int i) {
      return (first ^ i % 2 * unit_bytes) + i / 2 * spec.right_slab_bytes();
    };
    const auto weighed = [&](u32 x, u32 weight) {
      return PairOf<spec.input>::fused(x, weight, x & params_.norm.offset_mask);
    };
    uint4 units[lane_units];
    float upper[4] = {};
    float lower[4] = {};
#pragma unroll
    for (int i = 0; i < lane_units; ++i) units[i] = load_unit(address(i));
#pragma unroll
    for (int i = 0; i < lane_units; ++i) {
      const auto [x, y, z, w] = units[i];
      store_unit(address(i), {weighed(x, weights[i].x), weighed(y, weights[i].y),
                              weighed(z, weights[i].z), weighed(w, weights[i].w)});
      mma<spec.input>(upper, {x, y, z, w}, x, z);
      mma<spec.input>(lower, {x, y, z, w}, y, w);
    }
    // The rows times their own transpose have their sums of squares on the diagonal. The tensor
    // cores take a unit's odd words for rows of the lower cell.
    return lane_row() % 2 == 0 ? upper[0] + lower[2] : upper[1] + lower[3];
  }

  TILEWISE_INLINE void publish_factors() const {
    const Shared shared = ring_.shared;
    const auto for_rows = [](auto visit) {
      for (u32 row = lane_index(); row < spec.tile_columns; row += warp_size) visit(row);
    };
    const auto slot = [&](u32 line, u32 row) -> float& {
      return shared_at<float>(norm_slot(params_, line, row));
    };
    if constexpr (spec.split_k > 1) {
      for_rows([&](u32 row) {
#pragma unroll
        for (int split = 0; split < spec.split_k; ++split) {
          const u32 rank = split * params_.team_size + place_in_team(params_);
          send_float(in_block(rank, shared.at(norm_slot(params_, 1 + split_index(), row))),
                     {in_block(rank, shared.squares_arrived().address)}, slot(0, row));
        }
      });
      shared.squares_arrived().wait_for_cluster(0);
    }
    for_rows([&](u32 row) {
      float total = 0;
#pragma unroll
      for (int split = 0; split < spec.split_k; ++split)
        total += slot(spec.split_k > 1 ? 1 + split : 0, row);
      slot(0, row) = rsqrtf(fmaf(total, params_.norm.inverse_k, params_.norm.eps));
    });
    __syncwarp();
    if (elect_one()) shared.factors_ready().arrive();
  }

  const HopperParams& params_;
  const Steps steps_;
  Ring ring_;
};

}  // namespace tilewise::kernel
