// The first half of an RMSNorm of D's rows: D times the norm's weight, and the sums of D's squares.
// The next GEMM multiplies by the first, and scales its rows by the second.
#pragma once

#include "gemm/epilogue.cuh"

namespace tilewise::kernel {

/// For a warp's 16 columns of D.
class NormStart {
 public:
  static TILEWISE_INLINE void prefetch(const Params& params, const Tile& tile, u32 thread) {
    const u32 n = tile.n() + thread * 16;
    if (thread * 16 < spec.n_extent() && n < params.n) prefetch_nearby(params.norm.weight + n);
  }

  TILEWISE_INLINE NormStart(const Params& params, u32 n)
      : params_(params), n_(n + lane_index() % 4 * 2) {
#pragma unroll
    for (int i = 0; spec.starts_norm() && i < 2; ++i) {
      const u16* pair = params.norm.weight + min(n_ + i * 8, params.n - 2);
      const float2 weight = widened(*reinterpret_cast<const u32*>(pair));
      weights_[i] = {weight.x + params.norm.weight_offset, weight.y + params.norm.weight_offset};
    }
  }

  /// Takes two rounded cells that lie side by side in D, from row `first_m`.
  TILEWISE_INLINE void leave(u32 first_m, const u32 (&cells)[2]) const {
    const FoldedNorm& norm = params_.norm;
    const u32 m = first_m + lane_index() / 4;
    const bool is_inside = m < params_.m && n_ < params_.n;
    const u32 at = m * params_.n + n_;
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float2 x = widened(cells[i]);
      squares = fmaf(x.x, x.x, fmaf(x.y, x.y, squares));
      const u32 weighted = pack<spec.output>({x.x * weights_[i].x, x.y * weights_[i].y});
      if (is_inside) *reinterpret_cast<u32*>(norm.weighted + at + i * 8) = weighted;
    }
    squares += __shfl_xor_sync(all_lanes, squares, 1);
    squares += __shfl_xor_sync(all_lanes, squares, 2);
    if (is_inside && lane_index() % 4 == 0) norm.squares[at / FoldedNorm::run] = squares;
  }

 private:
  static TILEWISE_INLINE float2 widened(u32 pair) {
    return {widen<spec.output>(pair), widen<spec.output>(pair >> 16)};
  }

  const Params& params_;
  const u32 n_;
  float2 weights_[2];
};

}  // namespace tilewise::kernel
