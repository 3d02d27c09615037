// Block scales in global memory, of any of their types.
#pragma once

#include "gemm/tiles.cuh"

namespace tilewise::kernel {

constexpr int scale_size = size_of(spec.scale_blocks.type);

TILEWISE_INLINE const char* scale_address(const Scales& scales, u32 batch, u32 row, u32 k_block) {
  return reinterpret_cast<const char*>(scales.data) +
         scales.index(batch, row, k_block) * scale_size;
}

TILEWISE_INLINE float load_scale(const char* address) {
  if constexpr (scale_size == 4) return *reinterpret_cast<const float*>(address);
  if constexpr (scale_size == 2) {
    return __uint_as_float(u32{*reinterpret_cast<const u16*>(address)} << 16);
  }
  // E8M0's least code is a subnormal float, and its greatest is NaN.
  const u32 code = *reinterpret_cast<const unsigned char*>(address);
  return __uint_as_float(code << 23 | (code == 0 || code == 255 ? 1 << 22 : 0));
}

}  // namespace tilewise::kernel
