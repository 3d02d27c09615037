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

  char* const row = address_in(params.d, 0, {m, 0});
  const u64 bytes = u64{params.n} * output_size;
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
