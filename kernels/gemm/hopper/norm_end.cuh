// The second half of an RMSNorm of A's rows, which gemm/norm_start.cuh began. A spare warp adds up
// each row's squares while the tile is multiplied, and the consumers then scale their sums.
#pragma once

#include "gemm/hopper/mainloop.cuh"

namespace tilewise::kernel {

constexpr u32 norm_factors_offset = barrier_bytes - most_folded_rows * sizeof(float);

/// Four lanes take each row.
TILEWISE_INLINE void produce_norm_factors(const HopperParams& params, Shared shared) {
  const u32 quads = params.k / (4 * FoldedNorm::run);
  wait_for_previous_kernel();
#pragma unroll 1
  for (u32 first = 0; first < params.m; first += 8) {
    const u32 row = first + lane_index() / 4;
    const float4* parts =
        reinterpret_cast<const float4*>(params.norm.squares) + min(row, params.m - 1) * quads;
    float total = 0;
#pragma unroll 8
    for (u32 i = lane_index() % 4; i < quads; i += 4) {
      const float4 part = __ldcg(parts + i);
      total += (part.x + part.y) + (part.z + part.w);
    }
    total += __shfl_xor_sync(all_lanes, total, 1);
    total += __shfl_xor_sync(all_lanes, total, 2);
    shared_at<float>(norm_factors_offset + row * 4) = rsqrtf(total / params.k + params.norm.eps);
  }
  __syncwarp();
  if (elect_one()) shared.factors_ready().arrive();
}

/// `warp_row` is where the warp's rows start in the tile.
TILEWISE_INLINE void scale_by_norm_factors(Shared shared, const Tile& tile, u32 warp_row,
                                           Sums& sums) {
  shared.factors_ready().wait(0);
  const u32 first =
      spec.swap_ab ? tile.column + lane_index() % 4 * 2 : tile.row + warp_row + lane_index() / 4;
#pragma unroll
  for (int i = 0; i < spec.accumulators(); ++i) {
    const int block = i / (spec.tile_columns / 2);
    const int sum = i % (spec.tile_columns / 2);
    const u32 m =
        first + (spec.swap_ab ? sum / 4 * 8 + sum % 2 : block * block_rows + sum / 2 % 2 * 8);
    sums[block][sum] *= shared_at<float>(norm_factors_offset + m % most_folded_rows * 4);
  }
}

}  // namespace tilewise::kernel
