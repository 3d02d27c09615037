// Storing rows that lie in registers as E4M3. The block's x runs along a row, and is a power of two
// or whole warps; its y runs down the rows. All of a block's threads must call these.
#pragma once

#include "common/eight.cuh"
#include "gemm/fp8_cast.cuh"
#include "gemm/spec.cuh"
#include "quantize/fp8_params.cuh"

namespace tilewise::kernel::fp8 {

/// Of each half, with any sign. A NaN loses to a number.
template <DType type>
TILEWISE_INLINE u32 larger_magnitudes(u32 a, u32 b) {
  u32 larger;
  if constexpr (type == DType::bf16) {
    asm("max.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(larger) : "r"(a), "r"(b));
  } else {
    asm("max.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(larger) : "r"(a), "r"(b));
  }
  return larger;
}

/// NaNs don't count.
template <DType type>
TILEWISE_INLINE float largest_in(uint4 unit, float largest = 0) {
  const u32 pair = larger_magnitudes<type>(larger_magnitudes<type>(unit.x, unit.y),
                                           larger_magnitudes<type>(unit.z, unit.w));
  return fmaxf(fmaxf(largest, fabsf(widen<type>(pair))), fabsf(widen<type>(pair >> 16)));
}

TILEWISE_INLINE float largest_over_lanes(float value, u32 lanes) {
#pragma unroll
  for (u32 distance = 1; distance < 16; distance *= 2) {
    if (distance < lanes) value = fmaxf(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

/// Magnitudes are in the order of their bits, and a warp reduces integers in one instruction.
TILEWISE_INLINE float largest_over_row(float value) {
  __shared__ u32 of_warps[most_threads / warp_size];
  if (blockDim.x < warp_size) return largest_over_lanes(value, blockDim.x);
  const u32 own = __reduce_max_sync(all_lanes, __float_as_uint(value));
  const u32 warps = blockDim.x / warp_size;
  if (warps == 1) return __uint_as_float(own);
  if (lane_index() == 0) of_warps[threadIdx.y * warps + threadIdx.x / warp_size] = own;
  __syncthreads();
  const u32 other = of_warps[threadIdx.y * warps + min(lane_index(), warps - 1)];
  return __uint_as_float(__reduce_max_sync(all_lanes, other));
}

TILEWISE_INLINE float scale_for(float largest, bool power_of_two) {
  constexpr u32 fraction = (1 << 23) - 1;
  const float scale = fp8_scale_for(largest);
  return power_of_two ? __uint_as_float((__float_as_uint(scale) + fraction) & ~fraction) : scale;
}

/// A thread's units of a row, which lie a block's width apart.
template <DType type, int units>
class RowStore {
 public:
  /// After the previous kernel has ended.
  TILEWISE_INLINE RowStore(const Output& output, u32 row)
      : output_(output),
        row_(row),
        given_(output.scaling == Scaling::tensor ? *output.scales : 0) {}

  static TILEWISE_INLINE u32 column_of(int i, u32 first) {
    return first + (i * blockDim.x + threadIdx.x) * unit_elements;
  }
  TILEWISE_INLINE bool holds(u32 column) const {
    return row_ < output_.rows && column < output_.width;
  }

  /// Units that aren't real must be zeros. For a row's scale, the block must have all of the row.
  TILEWISE_INLINE void store(const uint4 (&x)[units], u32 first = 0) const {
    if (output_.scaling == Scaling::block) return store_blocks(x, first);
    store_with(output_.scaling == Scaling::row ? row_scale(largest_of(x)) : given_, x, first);
  }

  static TILEWISE_INLINE float largest_of(const uint4 (&x)[units], float largest = 0) {
#pragma unroll
    for (const uint4 unit : x) largest = largest_in<type>(unit, largest);
    return largest;
  }

  /// Writes it too.
  TILEWISE_INLINE float row_scale(float own_largest) const {
    const float scale = scale_for(largest_over_row(own_largest), output_.power_of_two);
    if (threadIdx.x == 0 && holds(0)) output_.scales[row_] = scale;
    return scale;
  }

  TILEWISE_INLINE void store_with(float scale, const uint4 (&x)[units], u32 first) const {
    const float inverse = __frcp_rn(scale);
#pragma unroll
    for (int i = 0; i < units; ++i) put(x[i], column_of(i, first), inverse);
  }

 private:
  TILEWISE_INLINE void store_blocks(const uint4 (&x)[units], u32 first) const {
    const u32 block_units = (1 << output_.block_log) / unit_elements;
    float largest[units];
#pragma unroll
    for (int i = 0; i < units; ++i)
      largest[i] = largest_over_lanes(largest_in<type>(x[i]), min(block_units, blockDim.x));
    // In a narrow row, a block has several units of each thread.
#pragma unroll
    for (int distance = 1; distance < units; distance *= 2) {
#pragma unroll
      for (int i = 0; i < units; ++i) {
        if (distance * blockDim.x < block_units)
          largest[i] = fmaxf(largest[i], largest[i ^ distance]);
      }
    }
#pragma unroll
    for (int i = 0; i < units; ++i) {
      const u32 column = column_of(i, first);
      const u32 block = column >> output_.block_log;
      const float scale = scale_for(largest[i], output_.power_of_two);
      put(x[i], column, __frcp_rn(scale));
      if (holds(column) && block << output_.block_log == column)
        output_.scales[u64{block} * output_.rows + row_] = scale;
    }
  }

  TILEWISE_INLINE void put(uint4 unit, u32 column, float inverse) const {
    const Eight<type> x = Eight<type>::of(unit);
    const auto four_from = [&](int i) {
      return to_fp8({x[i], x[i + 1]}, inverse) | u32{to_fp8({x[i + 2], x[i + 3]}, inverse)} << 16;
    };
    if (holds(column)) {
      *reinterpret_cast<uint2*>(output_.codes + u64{row_} * output_.width + column) = {
          four_from(0), four_from(4)};
    }
  }

  const Output& output_;
  const u32 row_;
  const float given_;
};

}  // namespace tilewise::kernel::fp8
