// How activations become E4M3. Every kernel that quantises goes by these, so all give the same
// bits.
#pragma once

#include "ptx/thread.cuh"

namespace tilewise::kernel {

/// The scale that takes the largest magnitude to E4M3's largest. Zeros get a small one, not 0.
TILEWISE_INLINE float fp8_scale_for(float largest) {
  return __fmul_rn(fmaxf(largest, 1e-4F), 1.0F / 448);
}

/// `inverse` is `__frcp_rn` of the scale.
TILEWISE_INLINE u16 to_fp8(float2 pair, float inverse) {
  u16 codes;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;"
      : "=h"(codes)
      : "f"(__fmul_rn(pair.x, inverse)), "f"(__fmul_rn(pair.y, inverse)));
  return codes;
}

}  // namespace tilewise::kernel
