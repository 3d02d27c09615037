// Gathering, the gate and the cast to E4M3, where a GEMM can't do them or would be slower.
#pragma once

#include "common/eight.cuh"
#include "gemm/activations.cuh"
#include "gemm/fp8_cast.cuh"
#include "gemm/spec.cuh"
#include "moe/params.cuh"

namespace tilewise::kernel::moe {

/// Each gated activation is x · sigmoid(an odd polynomial of x).
TILEWISE_INLINE float gated(Activation activation, float gate, float up) {
  const bool is_clamped = activation == Activation::clamped_swiglu;
  if (is_clamped && gate > gate_limit) gate = gate_limit;
  const float slope = activation == Activation::geglu ? fmaf(gate * gate, 0.0713548163F, 1.5957691F)
                      : is_clamped                    ? gate_slope
                                                      : 1;
  return __fdividef(gate, 1 + __expf(-slope * gate)) * up_factor(activation, up);
}

template <DType type>
TILEWISE_INLINE uint4 input_unit(const RowParams& params, i64 row, u32 column) {
  const i64 start = (params.sources ? __ldcg(params.sources + row) : row) * params.from_stride;
  if (params.gate == Gate::none) return unit_at(params.from, start + column);
  const bool has_halves = params.gate == Gate::halves;
  const i64 at = start + (has_halves ? column : 2 * column);
  const uint4 units[] = {unit_at(params.from, at),
                         unit_at(params.from, at + (has_halves ? params.width : unit_elements))};
  const auto first = Eight<type>::of(units[0]);
  const auto second = Eight<type>::of(units[1]);
  const auto value_at = [&](int i) {
    const Eight<type>& pairs = i < unit_elements / 2 ? first : second;
    return gated(params.activation, has_halves ? first[i] : pairs[2 * i % unit_elements],
                 has_halves ? second[i] : pairs[2 * i % unit_elements + 1]);
  };
  return Eight<type>::each(value_at).rounded();
}

/// Neighbouring lanes hold a scale's block. All of the warp must call it.
template <DType type>
TILEWISE_INLINE void store_as_fp8(const RowParams& params, i64 row, u32 column, bool is_real,
                                  uint4 unit) {
#if __CUDA_ARCH__ >= 890
  const auto values = Eight<type>::of(unit);
  float largest = 0;
#pragma unroll
  for (const float value : values.values) largest = fmaxf(largest, fabsf(value));
#pragma unroll
  for (int distance = 1; distance < scale_block / unit_elements; distance *= 2) {
    const float other = __shfl_xor_sync(all_lanes, largest, distance);
    if (distance * unit_elements >> params.block_bits == 0) largest = fmaxf(largest, other);
  }
  if (!is_real) return;
  const float scale = fp8_scale_for(largest);
  const float inverse = __frcp_rn(scale);
  const auto two = [&](int i) -> u32 { return to_fp8({values[i], values[i + 1]}, inverse); };
  *reinterpret_cast<uint2*>(static_cast<char*>(params.to) + row * params.width + column) = {
      two(0) | two(2) << 16, two(4) | two(6) << 16};
  const u32 block = column >> params.block_bits;
  if (column == block << params.block_bits)
    params.scales[row * params.scales_row_stride + block * params.scales_block_stride] = scale;
#endif
}

/// As one of so many blocks.
template <DType type>
TILEWISE_INLINE void prepare_rows(const RowParams& params, u32 block, u32 blocks) {
  if (params.sources) wait_for_previous_kernel();
  // Otherwise a GEMM that waited for the sort has let this kernel start.
  const u32 rows = params.real_rows ? __ldcg(params.real_rows) : params.rows;
  const u32 units = rows * params.row_units.value;
  wait_for_previous_kernel();
#pragma unroll 1
  for (u32 first = block * row_threads; first < units; first += blocks * row_threads) {
    const u32 index = first + threadIdx.x;
    const u32 row = params.row_units.divide(index);
    const u32 column = (index - row * params.row_units.value) * unit_elements;
    const bool is_real = index < units && column < params.width;
    const uint4 unit = is_real ? input_unit<type>(params, row, column) : uint4{};
    if (params.scales) {
      store_as_fp8<type>(params, row, column, is_real, unit);
    } else if (is_real) {
      put_unit(params.to, i64{row} * params.width + column, unit);
    }
  }
}

}  // namespace tilewise::kernel::moe
