// Arithmetic on the halves or bytes of a register.
#pragma once

#include "ptx/thread.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel {

/// Two 16-bit numbers. Each result is rounded once, and subnormals are kept.
template <DType type>
struct PairOf {
  static TILEWISE_INLINE u32 times(u32 a, u32 b) { return fused(a, b, 0x80008000); }
  static TILEWISE_INLINE u32 minus(u32 a, u32 b) {
    return fused(b, type == DType::f16 ? 0xbc00bc00 : 0xbf80bf80, a);
  }

  /// a · b + c. Before Hopper, this is all that BF16 has.
  static TILEWISE_INLINE u32 fused(u32 a, u32 b, u32 c) {
    u32 result;
    if constexpr (type == DType::f16) {
      asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    } else {
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    }
    return result;
  }
};

/// (bits & mask) ^ other. With two constants, the compiler would make two instructions of it.
TILEWISE_INLINE u32 masked_xor(u32 bits, u32 mask, u32 other) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(bits), "r"(mask), "r"(other));
  return result;
}

/// Fills each byte with its top bit.
TILEWISE_INLINE u32 spread_signs(u32 bytes) {
  u32 result;
  asm("prmt.b32 %0, %1, 0, 0xba98;" : "=r"(result) : "r"(bytes));
  return result;
}

}  // namespace tilewise::kernel
