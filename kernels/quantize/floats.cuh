// Narrow floating-point types in plain arithmetic, so that the host and the GPU get the same bits.
#pragma once

#include "gemm/params.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel::weights {

constexpr u32 infinite_bits = 0x7f800000;

constexpr u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
constexpr float float_of(u32 bits) { return __builtin_bit_cast(float, bits); }
constexpr float power_of_two(int exponent) { return float_of((127 + exponent) << 23); }
constexpr float magnitude_of(float value) { return float_of(bits_of(value) & 0x7fffffff); }
constexpr bool is_finite(float value) { return (bits_of(value) & infinite_bits) != infinite_bits; }
constexpr float greater(float a, float b) { return a > b ? a : b; }

/// To the nearest integer, ties to even, and then into a range that is narrower than ±2²².
constexpr int nearest_within(float value, int least, int most) {
  constexpr float last_place_is_one = 0x1.8p23F;
  const float held =
      -greater(-greater(value, static_cast<float>(least)), static_cast<float>(-most));
  return static_cast<int>(bits_of(held + last_place_is_one) - bits_of(last_place_is_one));
}

struct FloatType {
  u32 bits;
  u32 fraction_bits;
  u32 bias;
  /// The code of the greatest finite value. Any above it reads as infinite.
  u32 largest;
  /// Whether what is too great becomes that value.
  bool saturates;

  constexpr float value_of(u32 code) const {
    const u32 rest = code & (sign() - 1);
    const u32 wide = rest > largest ? infinite_bits
                     : rest >> fraction_bits != 0
                         ? (rest << dropped_bits()) + rebiasing()
                         : bits_of(float_of(carrier() + rest) - float_of(carrier()));
    return float_of(wide | (code & sign()) << (32 - bits));
  }

  /// The nearest, ties to even.
  constexpr u32 code_of(float value) const {
    const u32 wide = bits_of(magnitude_of(value));
    const u32 nearly_half = (1U << (dropped_bits() - 1)) - 1;
    const u32 code =
        wide < rebiasing() + (1U << 23)
            ? bits_of(float_of(wide) + float_of(carrier())) - carrier()
            : (wide - rebiasing() + nearly_half + (wide >> dropped_bits() & 1)) >> dropped_bits();
    const u32 most = saturates ? largest : largest + 1;
    return (code < most ? code : most) | (bits_of(value) >> (32 - bits) & sign());
  }

  constexpr float rounded(float value) const { return value_of(code_of(value)); }

  /// Of a value that isn't negative.
  constexpr float rounded_up(float value) const {
    const u32 code = code_of(value);
    return value_of(value_of(code) < value ? code + 1 : code);
  }

  constexpr u32 sign() const { return 1U << (bits - 1); }
  constexpr u32 dropped_bits() const { return 23 - fraction_bits; }
  constexpr u32 rebiasing() const { return (127 - bias) << 23; }
  /// The float whose last place is this type's least step.
  constexpr u32 carrier() const { return rebiasing() + ((dropped_bits() + 1) << 23); }
};

constexpr FloatType e2m1() { return {4, 1, 1, 7, true}; }
constexpr FloatType e4m3() { return {8, 3, 7, 0x7e, true}; }
constexpr FloatType sixteen_bits(DType type) {
  return type == DType::f16 ? FloatType{16, 10, 15, 0x7bff, false}
                            : FloatType{16, 7, 127, 0x7f7f, false};
}

}  // namespace tilewise::kernel::weights
