// Numbers whose type is known only at launch.
#pragma once

#include "moe/params.cuh"
#include "ptx/cell.cuh"

namespace tilewise::kernel::moe {

/// Loaded as two halves, which coincide for a 16-bit type. With a load for each width, each would
/// wait for the one before.
struct Halves {
  u32 low = 0;
  u32 high = 0;

  /// `early` goes round L1, which a kernel that has yet to wait can't trust.
  template <bool early = false>
  static TILEWISE_INLINE Halves at(const Floats& floats, i64 index) {
    const u32 is_wide = floats.type == DType::f32;
    const u16* const low = static_cast<const u16*>(floats.data) + (index << is_wide);
    if constexpr (early) return {__ldcg(low), __ldcg(low + is_wide)};
    return {low[0], low[is_wide]};
  }

  TILEWISE_INLINE float as(DType type) const {
    const float half = widen<DType::f16>(low);
    const float other = __uint_as_float(high << 16 | (type == DType::f32 ? low : 0));
    return type == DType::f16 ? half : other;
  }
};

TILEWISE_INLINE void put_float(void* data, DType type, i64 index, float value) {
  if (type == DType::f32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<u16*>(data)[index] =
        type == DType::bf16 ? pack<DType::bf16>({value, 0}) : pack<DType::f16>({value, 0});
  }
}

}  // namespace tilewise::kernel::moe
