// Each token's weighted sum of its experts' results. The grid's x is the token, and a thread has
// one unit of it.
#pragma once

#include "common/eight.cuh"
#include "moe/floats.cuh"

namespace tilewise::kernel::moe {

/// All but the results were written before the second GEMM let this kernel start, so only one trip
/// follows the wait.
template <DType type>
TILEWISE_INLINE void sum_slots(const SumParams& params) {
  constexpr u32 in_flight = 8;
  const i64 token = blockIdx.x;
  const u32 own_column = (blockIdx.y * sum_threads + threadIdx.x) * unit_elements;
  // Lanes past the end are still needed for the shuffles.
  const u32 column = min(own_column, params.width - unit_elements);
  uint4 residual = {};
  if (params.residual) {
    const i64 at = token * params.residual_stride + column;
    residual = __ldcg(static_cast<const uint4*>(params.residual) + at / unit_elements);
  }

  Eight<type> sum = {};
#pragma unroll 1
  for (u32 first = 0; first < params.top_k; first += in_flight) {
    const u32 slot = first + lane_index() % in_flight;
    const i64 pair = token * params.top_k + min(slot, params.top_k - 1);
    const int its_row = __ldcg(params.rows + pair);
    const float its_weight = Halves::at<true>(params.weights, pair).as(params.weights.type);
    const int own_row = slot < params.top_k ? its_row : -1;
    int rows[in_flight];
    float weights[in_flight];
#pragma unroll
    for (u32 i = 0; i < in_flight; ++i) {
      rows[i] = __shfl_sync(all_lanes, own_row, i);
      weights[i] = __shfl_sync(all_lanes, own_row >= 0 ? its_weight : 0, i);
    }
    wait_for_previous_kernel();

    uint4 units[in_flight] = {};
#pragma unroll
    for (u32 i = 0; i < in_flight; ++i) {
      if (rows[i] >= 0)
        units[i] = unit_at(params.results, u64{static_cast<u32>(rows[i])} * params.width + column);
    }
#pragma unroll
    for (u32 i = 0; i < in_flight; ++i) {
      const auto result = Eight<type>::of(units[i]);
      sum = Eight<type>::each([&](int j) { return fmaf(weights[i], result[j], sum[j]); });
    }
  }
  if (own_column != column) return;
  const auto other = Eight<type>::of(residual);
  put_unit(params.out, token * params.width + column,
           Eight<type>::each([&](int j) { return sum[j] + other[j]; }).rounded());
}

}  // namespace tilewise::kernel::moe
