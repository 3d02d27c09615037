// Eight 16-bit numbers, which a thread moves as one unit and works on in FP32.
#pragma once

#include "ptx/cell.cuh"

namespace tilewise::kernel {

constexpr int unit_elements = 8;

TILEWISE_INLINE uint4 unit_at(const void* data, i64 element) {
  return *reinterpret_cast<const uint4*>(static_cast<const u16*>(data) + element);
}

TILEWISE_INLINE void put_unit(void* data, i64 element, uint4 unit) {
  *reinterpret_cast<uint4*>(static_cast<u16*>(data) + element) = unit;
}

template <DType type>
struct Eight {
  float values[unit_elements];

  static TILEWISE_INLINE Eight of(uint4 unit) {
    const u32 words[] = {unit.x, unit.y, unit.z, unit.w};
    return each([&](int i) { return widen<type>(words[i / 2] >> i % 2 * 16); });
  }

  template <typename Function>
  static TILEWISE_INLINE Eight each(Function value_at) {
    Eight eight;
#pragma unroll
    for (int i = 0; i < unit_elements; ++i) eight.values[i] = value_at(i);
    return eight;
  }

  TILEWISE_INLINE float operator[](int i) const { return values[i]; }

  TILEWISE_INLINE uint4 rounded() const {
    const auto word = [&](int i) { return pack<type>({values[i], values[i + 1]}); };
    return {word(0), word(2), word(4), word(6)};
  }

  template <typename Function>
  TILEWISE_INLINE float sum_of(Function term) const {
    float sum = 0;
#pragma unroll
    for (const float value : values) sum += term(value);
    return sum;
  }
};

/// Over each group of so many neighbouring lanes, a power of two. All of the warp must call it.
TILEWISE_INLINE float sum_over_lanes(float value, u32 lanes) {
#pragma unroll
  for (u32 distance = 16; distance > 0; distance /= 2) {
    if (distance < lanes) value += __shfl_xor_sync(all_lanes, value, distance);
  }
  return value;
}

}  // namespace tilewise::kernel
