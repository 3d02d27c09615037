// Zeroes the rows of D that belong to no contiguous group. The GEMM before it has skipped some, and
// filled others from lines that it never loaded. Masking them there would cost it registers.
#pragma once

#include "gemm/epilogue.cuh"

namespace tilewise::kernel {

/// A warp takes a row.
TILEWISE_INLINE void clear_padding(const Params& params) {
  const u32 m = blockIdx.x * (blockDim.x / warp_size) + threadIdx.x / warp_size;
  wait_for_previous_kernel();
  admit_next_kernel();
  if (m >= params.m || static_cast<u32>(params.group_rows[m]) < params.groups) return;

  constexpr int size = spec.quantizes ? 1 : output_size;
  char* const row = static_cast<char*>(params.d.data) + m * params.d.stride * size;
  for (u32 block = lane_index(); spec.quantizes && block * scale_block < params.n;
       block += warp_size) {
    const_cast<float*>(params.d_scales.data)[params.d_scales.index(0, m, block)] = 0;
  }
  const u64 bytes = u64{params.n} * size;
  const bool is_aligned = (reinterpret_cast<u64>(row) | bytes) % unit_bytes == 0;
  const u32 step = is_aligned ? unit_bytes : sizeof(u16);
  for (u64 at = lane_index() * step; at < bytes; at += warp_size * step) {
    if (is_aligned) {
      *reinterpret_cast<uint4*>(row + at) = {};
    } else {
      *reinterpret_cast<u16*>(row + at) = 0;
    }
  }
}

}  // namespace tilewise::kernel
