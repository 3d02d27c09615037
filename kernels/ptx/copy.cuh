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

/// A whole unit, or with `clear` zeros. That is one instruction, where a cut copy takes several.
template <bool through_l1 = false>
TILEWISE_INLINE void copy_or_clear_unit_if(bool wanted, u32 address, u64 source, bool clear) {
#define TILEWISE_COPY_OR_CLEAR(cache)                                                     \
  asm volatile(                                                                           \
      "{ .reg .pred p, q; setp.ne.u32 p, %2, 0; setp.ne.u32 q, %3, 0;"                    \
      "@p cp.async." cache ".shared.global.L2::128B [%0], [%1], 16, q; }" ::"r"(address), \
      "l"(source), "r"(static_cast<u32>(wanted)), "r"(static_cast<u32>(clear))            \
      : "memory")
  if constexpr (through_l1) {
    TILEWISE_COPY_OR_CLEAR("ca");
  } else {
    TILEWISE_COPY_OR_CLEAR("cg");
  }
#undef TILEWISE_COPY_OR_CLEAR
}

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

template <int bytes>
TILEWISE_INLINE void load_words(u32 (&words)[(bytes + 3) / 4], u32 address) {
  if constexpr (bytes == 16) {
    const uint4 unit = load_unit(address);
    words[0] = unit.x, words[1] = unit.y, words[2] = unit.z, words[3] = unit.w;
  } else if constexpr (bytes == 8) {
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address)
                 : "memory");
  } else if constexpr (bytes == 4) {
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(words[0]) : "r"(address) : "memory");
  } else {
    asm volatile("ld.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(address) : "memory");
  }
}

TILEWISE_INLINE void store_unit(u32 address, uint4 unit) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(unit.x), "r"(unit.y),
               "r"(unit.z), "r"(unit.w)
               : "memory");
}

/// The 16 bytes that start `shift` bytes into `low`, and go on in `high`.
TILEWISE_INLINE uint4 shifted(uint4 low, uint4 high, u32 shift) {
  u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], shift * 8);
  return {words[0], words[1], words[2], words[3]};
}

/// A mask of so many bytes, which may be any number.
TILEWISE_INLINE uint4 first_bytes(int count) {
  const auto word = [&](int first) { return __funnelshift_lc(~0U, 0, max(count - first, 0) * 8); };
  return {word(0), word(4), word(8), word(12)};
}

/// Like a cut `copy_unit_if`, but into registers, by a plain load for each element.
template <int element_bytes>
TILEWISE_INLINE uint4 load_cut_unit(u64 source, int bytes) {
  constexpr int size = element_bytes == 1 ? 1 : 2;
  u32 words[4] = {};
#pragma unroll
  for (int at = 0; at < unit_bytes; at += size) {
    u32 bits = 0;
    if (at < bytes) {
      bits = size == 1 ? __ldca(reinterpret_cast<const unsigned char*>(source + at))
                       : __ldca(reinterpret_cast<const u16*>(source + at));
    }
    words[at / 4] |= bits << at % 4 * 8;
  }
  return {words[0], words[1], words[2], words[3]};
}

/// To nearest even, as TMA does on the way. The tensor cores alone would truncate.
TILEWISE_INLINE u32 rounded_to_tf32(u32 bits) {
  constexpr u32 dropped = 0x1fff;
  const u32 rounded = bits + dropped / 2 + (bits >> 13 & 1);
  return (isnan(__uint_as_float(bits)) ? 0x7fffffff : rounded) & ~dropped;
}

}  // namespace tilewise::kernel
