// mma.sync: a warp multiplies 16 rows by 8 columns over 32 bytes of k, all from registers.
#pragma once

#include "ptx/thread.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel {

/// Bytes 0 and 2, or 1 and 3, as two FP16 numbers. That is exact.
template <DType type>
TILEWISE_INLINE u32 widened_fp8(u32 four, bool odd) {
  const u32 high_bytes = (odd ? four : four << 8) & 0xff00ff00;
  if constexpr (type == DType::e5m2) return high_bytes;
  // Moved a bit down, E4M3 reads as its value / 256. Only its NaN carries into the top exponent
  // bit.
  const u32 magnitude = high_bytes >> 1 & 0x3f803f80;
  const u32 small = (high_bytes & 0x80008000) | magnitude | ((magnitude + 0x00800080) & 0x40004000);
  u32 pair;
  asm("mul.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(small), "r"(0x5c005c00));
  return pair;
}

template <DType type>
TILEWISE_INLINE void mma(float* sums, const u32 (&a)[4], u32 b0, u32 b1) {
#define TILEWISE_MMA(shape, name)                                       \
  asm("mma.sync.aligned." shape ".row.col.f32." name "." name           \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (type == DType::bf16) {
    TILEWISE_MMA("m16n8k16", "bf16");
  } else if constexpr (type == DType::f16) {
    TILEWISE_MMA("m16n8k16", "f16");
  } else if constexpr (type == DType::tf32) {
    TILEWISE_MMA("m16n8k8", "tf32");
  } else if constexpr (__CUDA_ARCH__ < 890) {
    // Ampere has no FP8. Any order of k will do, if both operands keep to it.
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      const auto half = [&](u32 four) { return widened_fp8<type>(four, odd); };
      mma<DType::f16>(sums, {half(a[0]), half(a[1]), half(a[2]), half(a[3])}, half(b0), half(b1));
    }
  } else if constexpr (type == DType::e4m3) {
    TILEWISE_MMA("m16n8k32", "e4m3");
  } else {
    TILEWISE_MMA("m16n8k32", "e5m2");
  }
#undef TILEWISE_MMA
}

}  // namespace tilewise::kernel
