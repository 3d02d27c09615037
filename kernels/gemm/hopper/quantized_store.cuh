// Stores a gated tile as E4M3. Each of its rows is one block of scales, and lies in four lanes.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/fp8_cast.cuh"

namespace tilewise::kernel {

/// Finishes and stores a warp's 16 rows of sums, which start at `row`. They are rounded to the
/// output type first, so the codes are those that a separate cast would give.
TILEWISE_INLINE void store_quantized(const Params& params, const Epilogue& epilogue,
                                     const Tile& tile, const float* sums, u32 row) {
  constexpr int cells = scale_block / 8;
  const Strip strip(epilogue, sums, row, tile.column);
  const auto values_of = [](u32 cell) {
    return float2{widen<spec.output>(cell), widen<spec.output>(cell >> 16)};
  };
  u32 results[2][cells];
#pragma unroll
  for (int i = 0; i < 2 * cells; ++i) {
    const bool is_real = strip.position(i / 2 * 16, 0).n < params.n;
    results[i % 2][i / 2] = is_real ? strip.rounded(i / 2 * 16, i % 2) : 0;
  }
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < cells; ++i) {
      const float2 pair = values_of(results[lower][i]);
      largest = fmaxf(largest, fmaxf(fabsf(pair.x), fabsf(pair.y)));
    }
    largest = fmaxf(largest, __shfl_xor_sync(all_lanes, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(all_lanes, largest, 2));
    const float scale = fp8_scale_for(largest);
    const float inverse = __frcp_rn(scale);

    const Position first = strip.position(0, lower);
    if (!first.inside(params, tile)) continue;
    char* const codes = static_cast<char*>(params.d.data) + tile.batch * params.d.batch_stride +
                        first.m * params.d.stride + first.n;
#pragma unroll
    for (int i = 0; i < cells; ++i) {
      if (first.n + i * 8 < params.n)
        *reinterpret_cast<u16*>(codes + i * 8) = to_fp8(values_of(results[lower][i]), inverse);
    }
    if (lane_index() % 4 == 0) {
      const Scales& scales = params.d_scales;
      const_cast<float*>(scales.data)[scales.index(tile.batch, first.m, first.n / scale_block)] =
          scale;
    }
  }
}

}  // namespace tilewise::kernel
