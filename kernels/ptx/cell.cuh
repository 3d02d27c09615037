// Cells: the 8 × 8 matrices that tensor-core operands and results are made of. Lane l of a warp
// holds row l / 4, and columns 2 (l % 4) and the next: a float2, or 16-bit halves of a u32.
#pragma once

#include "ptx/thread.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel {

template <DType type>
TILEWISE_INLINE u32 pack(float2 pair) {
  u32 packed;
  if constexpr (type == DType::bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(pair.x), "f"(pair.y));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(pair.x), "f"(pair.y));
  }
  return packed;
}

/// Widens the low half of `bits`.
template <DType type>
TILEWISE_INLINE float widen(u32 bits) {
  if constexpr (type == DType::bf16) return __uint_as_float(bits << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bits)));
  return value;
}

TILEWISE_INLINE u32 transpose(u32 cell) {
  u32 transposed;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(cell));
  return transposed;
}

// In these, lane l gives the shared-memory address of row l % 8 of cell l / 8.

template <bool transposed>
TILEWISE_INLINE void load_cells(u32 (&cells)[4], u32 address) {
#define TILEWISE_LDMATRIX(modifier)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(cells[0]), "=r"(cells[1]), "=r"(cells[2]), "=r"(cells[3])               \
               : "r"(address)                                                                 \
               : "memory")
  if constexpr (transposed) {
    TILEWISE_LDMATRIX(".trans");
  } else {
    TILEWISE_LDMATRIX("");
  }
#undef TILEWISE_LDMATRIX
}

template <bool transposed>
TILEWISE_INLINE void store_cells(u32 address, u32 a, u32 b, u32 c, u32 d) {
#define TILEWISE_STMATRIX(modifier)                                  \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier              \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), \
               "r"(a), "r"(b), "r"(c), "r"(d))
  if constexpr (transposed) {
    TILEWISE_STMATRIX(".trans");
  } else {
    TILEWISE_STMATRIX("");
  }
#undef TILEWISE_STMATRIX
}

TILEWISE_INLINE void store_transposed_cells(u32 address, u32 a, u32 b) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(address),
               "r"(a), "r"(b));
}

}  // namespace tilewise::kernel
