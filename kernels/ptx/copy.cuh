// Copies that threads make from global to shared memory without waiting, and without TMA.
#pragma once

#include "gemm/spec.cuh"
#include "ptx/thread.cuh"

namespace tilewise::kernel {

TILEWISE_INLINE void copy_float(u32 address, const float* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(source) : "memory");
}

#define TILEWISE_COPY_UNIT(size)                                                               \
  asm volatile(                                                                                \
      "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16" size \
      "; }" ::"r"(address),                                                                    \
      "l"(source), "r"(min(max(bytes, 0), unit_bytes)), "r"(static_cast<u32>(wanted))          \
      : "memory")

/// With `cut`, it reads no more than `bytes`, which may be any number, and fills the rest with
/// zeros.
template <bool cut>
TILEWISE_INLINE void copy_unit_if(bool wanted, u32 address, u64 source, int bytes) {
  if constexpr (cut) {
    TILEWISE_COPY_UNIT(", %2");
  } else {
    TILEWISE_COPY_UNIT("");
  }
}

#undef TILEWISE_COPY_UNIT

TILEWISE_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the latest `pending` commits. The instruction takes only a constant.
template <int most, int least = 0>
TILEWISE_INLINE void wait_for_all_copies_but(u32 pending) {
  constexpr int middle = (least + most) / 2;
  if constexpr (least == most) {
    asm volatile("cp.async.wait_group %0;" ::"n"(most) : "memory");
  } else if (pending <= middle) {
    wait_for_all_copies_but<middle, least>(pending);
  } else {
    wait_for_all_copies_but<most, middle + 1>(pending);
  }
}

TILEWISE_INLINE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

TILEWISE_INLINE uint4 load_unit(u32 address) {
  uint4 unit;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(unit.x), "=r"(unit.y), "=r"(unit.z), "=r"(unit.w)
               : "r"(address)
               : "memory");
  return unit;
}

TILEWISE_INLINE void store_unit(u32 address, uint4 unit) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(unit.x), "r"(unit.y),
               "r"(unit.z), "r"(unit.w)
               : "memory");
}

/// Like a cut `copy_unit_if`, by plain loads of a byte each, which the thread waits for.
TILEWISE_INLINE void copy_bytes(u32 address, u64 source, int bytes) {
#pragma unroll 1
  for (int i = 0; i < unit_bytes; ++i) {
    const u32 byte = i < bytes ? reinterpret_cast<const unsigned char*>(source)[i] : 0;
    asm volatile("st.shared.u8 [%0], %1;" ::"r"(address + i), "r"(byte) : "memory");
  }
}

/// To nearest even, as TMA does on the way. The tensor cores alone would truncate.
TILEWISE_INLINE u32 rounded_to_tf32(u32 bits) {
  constexpr u32 dropped = 0x1fff;
  const u32 rounded = bits + dropped / 2 + (bits >> 13 & 1);
  return (isnan(__uint_as_float(bits)) ? 0x7fffffff : rounded) & ~dropped;
}

}  // namespace tilewise::kernel
