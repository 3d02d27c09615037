// Hopper's warpgroup matrix multiply, on operands in 128-byte-swizzled shared memory or registers.
// An instruction's width and types are part of its text, so the includer defines them:
// TILEWISE_WGMMA_COLUMNS (8, 16, ..., 256) and TILEWISE_WGMMA_TYPE (bf16, f16, e4m3, e5m2, tf32).
#pragma once

#include "ptx/thread.cuh"
#include "ptx/wgmma_operands.cuh"

namespace tilewise::kernel {

/// Tells a wgmma where an operand is. Groups of 8 lines are 1024 bytes apart; an operand that is
/// not K-major is cut into 64 × 64 boxes, 8192 bytes apart.
struct Descriptor {
  u32 low;

  static TILEWISE_INLINE Descriptor at(u32 address) {
    return {(address & 0x3ffff) >> 4 | (8192 >> 4) << 16};
  }
  TILEWISE_INLINE Descriptor operator+(u32 bytes) const { return {low + (bytes >> 4)}; }
  TILEWISE_INLINE Descriptor advanced(u32 times, u32 bytes) const {
    return {low + times * (bytes >> 4)};
  }
  TILEWISE_INLINE u64 bits() const {
    constexpr u64 swizzle_128 = 1ULL << 62;
    return swizzle_128 | u64{1024 >> 4} << 32 | low;
  }
};

#define TILEWISE_TEXT_(text) #text
#define TILEWISE_TEXT(text) TILEWISE_TEXT_(text)
#define TILEWISE_JOIN_(left, right) left##right
#define TILEWISE_JOIN(left, right) TILEWISE_JOIN_(left, right)

// Only 16-bit operands can be transposed.
#define TILEWISE_WGMMA_bf16(shape, operands, transposes) \
  shape "k16.f32.bf16.bf16" operands transposes
#define TILEWISE_WGMMA_f16(shape, operands, transposes) shape "k16.f32.f16.f16" operands transposes
#define TILEWISE_WGMMA_e4m3(shape, operands, transposes) shape "k32.f32.e4m3.e4m3" operands
#define TILEWISE_WGMMA_e5m2(shape, operands, transposes) shape "k32.f32.e5m2.e5m2" operands
#define TILEWISE_WGMMA_tf32(shape, operands, transposes) shape "k8.f32.tf32.tf32" operands

#define TILEWISE_FIRST_NAMES(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define TILEWISE_NEXT_NAMES(a, b, c, d) ", " TILEWISE_FIRST_NAMES(a, b, c, d)
#define TILEWISE_SUMS(a, b, c, d) \
  , "+f"(sums[a - 3]), "+f"(sums[b - 3]), "+f"(sums[c - 3]), "+f"(sums[d - 3])
#define TILEWISE_FRAGMENTS TILEWISE_JOIN(TILEWISE_FRAGMENTS_, TILEWISE_WGMMA_COLUMNS)

// The inputs are declared as outputs so that they come first, and keep their numbers at any width.
// clang-format off
#define TILEWISE_WGMMA_WITH(preparation, inputs, transposes, ...)                       \
  asm volatile(                                                                         \
      "{ .reg .pred add; " preparation "\n"                                             \
      TILEWISE_JOIN(TILEWISE_WGMMA_, TILEWISE_WGMMA_TYPE)(                              \
          "wgmma.mma_async.sync.aligned.m64n" TILEWISE_TEXT(TILEWISE_WGMMA_COLUMNS),    \
          " {" TILEWISE_FRAGMENTS(TILEWISE_FIRST_NAMES, TILEWISE_NEXT_NAMES) "}, "      \
          inputs ", add, 1, 1", transposes) "; }"                                       \
      : __VA_ARGS__ TILEWISE_FRAGMENTS(TILEWISE_SUMS, TILEWISE_SUMS))
#define TILEWISE_WGMMA(transposes)                                                      \
  TILEWISE_WGMMA_WITH("setp.ne.u32 add, %2, 0;", "%0, %1", transposes,                  \
                      "+l"(left_bits), "+l"(right_bits), "+r"(add))
// clang-format on

/// Starts sums = left · right + (accumulate ? sums : 0), over 32 bytes of k.
template <bool left_k_major, bool right_k_major, int count>
TILEWISE_INLINE void wgmma(float (&sums)[count], Descriptor left, Descriptor right,
                           bool accumulate) {
  u64 left_bits = left.bits();
  u64 right_bits = right.bits();
  u32 add = accumulate;
  if constexpr (left_k_major && right_k_major) {
    TILEWISE_WGMMA(", 0, 0");
  } else if constexpr (left_k_major) {
    TILEWISE_WGMMA(", 0, 1");
  } else if constexpr (right_k_major) {
    TILEWISE_WGMMA(", 1, 0");
  } else {
    TILEWISE_WGMMA(", 1, 1");
  }
}

/// The same with the left operand's four cells in registers, which must not change until the wait.
/// The inputs go in pairs, as there are only three numbers for them.
template <int count>
TILEWISE_INLINE void wgmma(float (&sums)[count], const u32 (&left)[4], Descriptor right,
                           bool accumulate) {
  const auto joined = [](u32 low, u32 high) {
    u64 both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
    return both;
  };
  u64 first = joined(left[0], left[1]);
  u64 second = joined(left[2], left[3]);
  u64 rest = joined(right.low, accumulate);
  TILEWISE_WGMMA_WITH(
      ".reg .b32 a<4>, low, wanted; .reg .b64 right; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;"
      "mov.b64 {low, wanted}, %2; mov.b64 right, {low, 0x40000040}; setp.ne.u32 add, wanted, 0;",
      "{a0, a1, a2, a3}, right", ", 0", "+l"(first), "+l"(second), "+l"(rest));
}

TILEWISE_INLINE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TILEWISE_INLINE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `pending` committed groups.
template <int pending>
TILEWISE_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving uses of `sums` across this point. It can't see that a wgmma goes
/// on writing them until the wait.
template <int count>
TILEWISE_INLINE void pin(float (&sums)[count]) {
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(sums[i]));
}

/// Has an operand's cells made before the wgmmas begin.
TILEWISE_INLINE void pin(u32 (&cells)[4]) {
  asm volatile("" : "+r"(cells[0]), "+r"(cells[1]), "+r"(cells[2]), "+r"(cells[3]));
}

}  // namespace tilewise::kernel
