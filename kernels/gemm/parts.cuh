// Split-K over the whole GPU. Blocks that take different *parts* of k leave their sums in the
// workspace, and a second kernel adds those in a fixed order and applies the epilogue. Nothing has
// to be cleared, and no block waits for another.
#pragma once

#include "gemm/elements.cuh"

namespace tilewise::kernel {

/// Where a part keeps its sum for a row of A and a column of B.
TILEWISE_INLINE float* sum_in_part(const Params& params, u32 part, u32 batch, u32 m, u32 column) {
  const Parts& parts = params.parts;
  return parts.sums + (part * parts.size + (batch * params.m + m) * parts.pitch + column);
}

/// Stores a warp's 16 rows of sums, which start at (row, column) of an unswapped kernel's axes.
template <int columns>
TILEWISE_INLINE void store_part(const Params& params, u32 part, u32 batch, const float* sums,
                                u32 row, u32 column) {
  row += lane_index() / 4;
  column += lane_index() % 4 * 2;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const u32 m = row + lower * 8;
    float* const start = sum_in_part(params, part, batch, m, column_of_b(params, column));
    const int real = m < params.m ? params.parts.pitch - column : 0;
#pragma unroll
    for (int first = 0; first < columns; first += 8) {
      const float* const cell = sums + first / 2 + lower * 2;
      if (first < real)
        __stcg(reinterpret_cast<float2*>(start + column_of_b(params, first)), {cell[0], cell[1]});
    }
  }
}

TILEWISE_INLINE void add_parts(const ElementParams& params) {
  const ElementWalk walk(params.elements);
  const auto terms = [&](Element element, u32 column) {
    constexpr u32 in_flight = 8;
    const u32 parts = params.parts.count.value;
    const float* const sums = sum_in_part(params, 0, element.batch, element.m, column);
    float sum = 0;
#pragma unroll 1
    for (u32 first = walk.slice(); first < parts; first += in_flight * walk.slices()) {
      float loaded[in_flight];
#pragma unroll
      for (u32 i = 0; i < in_flight; ++i) {
        const u32 part = first + i * walk.slices();
        loaded[i] = part < parts ? sums[part * params.parts.size] : 0;
      }
#pragma unroll
      for (const float term : loaded) sum += term;
    }
    return sum;
  };
  walk.sum_each(params, terms, [&](Element element, float sum, float up) {
    store_element(params, element, sum, up);
  });
}

}  // namespace tilewise::kernel
