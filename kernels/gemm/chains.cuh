// Tensor cores truncate as they add, so a running sum of n steps loses up to n units of its last
// place, all one way. A long k is therefore cut into chains, which are added in FP32 proper.
#pragma once

#include "ptx/thread.cuh"

namespace tilewise::kernel {

/// The total of a thread's finished chains. It is touched once in hundreds of steps, so it lives in
/// local memory and costs no registers.
template <int count>
class Chains {
 public:
  using Storage = float4[count / 4];

  TILEWISE_INLINE Chains(Storage& storage, const Splits& splits)
      // The offset is 0, but hides the address from ptxas, which would move the array to registers.
      : address_(__cvta_generic_to_local(storage + (splits.chain_steps >> 31))) {}

  TILEWISE_INLINE void set_aside(const float* sums, bool is_first) const {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const float4 total = load_unless(is_first, i);
      asm volatile("st.local.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address_ + i * 4),
                   "f"(total.x + sums[i]), "f"(total.y + sums[i + 1]), "f"(total.z + sums[i + 2]),
                   "f"(total.w + sums[i + 3])
                   : "memory");
    }
  }

  TILEWISE_INLINE void add_to(float* sums) const {
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const float4 total = load_unless(false, i);
      sums[i] += total.x;
      sums[i + 1] += total.y;
      sums[i + 2] += total.z;
      sums[i + 3] += total.w;
    }
  }

 private:
  TILEWISE_INLINE float4 load_unless(bool is_zero, int first) const {
    float4 four{};
    asm volatile(
        "{ .reg .pred p; setp.eq.u32 p, %5, 0; @p ld.local.v4.f32 {%0, %1, %2, %3}, [%4]; }"
        : "+f"(four.x), "+f"(four.y), "+f"(four.z), "+f"(four.w)
        : "r"(address_ + first * 4), "r"(static_cast<u32>(is_zero))
        : "memory");
    return four;
  }

  const u32 address_;
};

}  // namespace tilewise::kernel
