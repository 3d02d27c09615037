// Quantising activations on their own.
#pragma once

#include "quantize/fp8_store.cuh"

namespace tilewise::kernel::fp8 {

/// The grid's x runs down the rows, and its y along them. A row with one scale has one block, which
/// reads it twice if its registers can't hold it.
template <DType type, int units>
TILEWISE_INLINE void cast(const CastParams& params) {
  const u32 row = blockIdx.x * blockDim.y + threadIdx.y;
  const u32 span = units * blockDim.x * unit_elements;
  const u32 width = params.output.width;
  wait_for_previous_kernel();
  admit_next_kernel();

  const RowStore<type, units> out(params.output, row);
  uint4 x[units];
  const auto load_from = [&](u32 first) {
#pragma unroll
    for (int i = 0; i < units; ++i) {
      const u32 column = out.column_of(i, first);
      x[i] = out.holds(column) ? unit_at(params.x, row * params.x_stride + column) : uint4{};
    }
  };
  load_from(blockIdx.y * span);
  if (units == 1 || params.output.scaling != Scaling::row || width <= span)
    return out.store(x, blockIdx.y * span);

  float largest = out.largest_of(x);
  for (u32 first = span; first < width; first += span) {
    load_from(first);
    largest = out.largest_of(x, largest);
  }
  const float scale = out.row_scale(largest);
  for (u32 first = 0; first < width; first += span) {
    load_from(first);
    out.store_with(scale, x, first);
  }
}

template <DType type>
TILEWISE_INLINE void find_largest(const LargestParams& params) {
  constexpr int in_flight = 4;
  const bool is_packed = params.x_stride == i64{params.row_units} * unit_elements;
  const auto offset_of = [&](i64 unit) {
    if (is_packed) return unit * unit_elements;
    return unit / params.row_units * params.x_stride + unit % params.row_units * unit_elements;
  };
  const i64 step = gridDim.x * blockDim.x;
  wait_for_previous_kernel();
  admit_next_kernel();

  float largest = 0;
  for (i64 first = blockIdx.x * blockDim.x + threadIdx.x; first < params.units;
       first += in_flight * step) {
    uint4 x[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * step < params.units) x[i] = unit_at(params.x, offset_of(first + i * step));
    }
    largest = RowStore<type, in_flight>::largest_of(x, largest);
  }
  largest = largest_over_row(largest);
  if (threadIdx.x != 0) return;
  if (params.of_blocks != nullptr) {
    params.of_blocks[blockIdx.x] = pack<type>({largest, 0});
  } else {
    *params.scale = scale_for(largest, params.power_of_two);
  }
}

}  // namespace tilewise::kernel::fp8
