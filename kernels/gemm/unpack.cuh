// From a packed weight's codes in shared memory to the registers that the tensor cores take.
//
// With 16-bit inputs, each weight is its code's value times its scale, rounded once. With FP8 ones
// the codes are multiplied as they are, and the sums are scaled.
#pragma once

#include "ptx/cell.cuh"
#include "ptx/copy.cuh"
#include "ptx/pair.cuh"

namespace tilewise::kernel {

constexpr PackedLayout packed = spec.packed_layout();

/// A lane's share of one slab of a strip. Register r holds the lane's elements of cell r along k.
class PackedSlab {
 public:
  // From where the slab starts, and its line of scales.
  TILEWISE_INLINE void load_codes(u32 slab) {
    load_words<packed.lane_bytes()>(codes_, slab + lane_index() * packed.lane_bytes());
  }
  TILEWISE_INLINE void load_scales(u32 line) {
    load_words<scale_bytes>(entries_, line + lane_index() / 4 * scale_bytes);
  }

  template <int index>
  TILEWISE_INLINE u32 cell() const {
    constexpr int group = group_of(index);
    constexpr int slot = index % packed.slots();
    const u32 word = codes_[index / packed.slots()];
    const u32 bits = in_place<slot>(word);
    if constexpr (spec.input == DType::e4m3) {
      return packed.is_integer() ? small_differences(bits, group) : bits;
    } else if constexpr (packed.shrinking() != 0) {
      return packed.is_integer() ? shrunk_integers<slot>(word, group)
                                 : Pair::times(bits, shrunk_float_scales(group));
    } else if constexpr (packed.is_integer()) {
      return Pair::times(differences(bits, group), scales(group));
    } else {
      return Pair::times(rebiased<packed.bits()>(bits), scales(group));
    }
  }

  /// With FP8 inputs, what the products of a cell must be multiplied by. Integers are fed as
  /// multiples of E4M3's least step, and E2M1 keeps its own exponent.
  TILEWISE_INLINE float factor_of(int index) const {
    return widen<DType::bf16>(scales(group_of(index))) * (packed.is_integer() ? 0x1p9F : 0x1p6F);
  }

 private:
  using Pair = PairOf<packed.scale_type()>;

  static constexpr bool is_f16 = spec.input == DType::f16;
  static constexpr int scale_bytes = packed.line_entries() * packed.entry_bytes();
  static constexpr int fraction_bits = is_f16 ? 10 : packed.field_bits() == 16 ? 7 : 3;
  static constexpr u32 each_field = packed.field_bits() == 16 ? 0x00010001 : 0x01010101;
  /// The number whose last place is 1, so that an integer can be written into its fraction.
  static constexpr u32 carrier = is_f16 ? 0x64006400 : 0x43004300;

  static constexpr int group_of(int index) {
    return index * packed.register_k() / packed.group_k();
  }

  /// Where a code's bit belongs: a float's sign and fraction line up with the input type's.
  static constexpr int wanted_at(int bit) {
    if (packed.is_integer()) return bit;
    if (bit == packed.bits() - 1) return packed.field_bits() - 1;
    return bit + fraction_bits - (packed.bits() == 8 ? 3 : 1);
  }

  static constexpr u32 bits_moved_by(int slot, int distance) {
    u32 mask = 0;
    for (int bit = 0; bit < packed.bits(); ++bit) {
      if (wanted_at(bit) - packed.kept_at(slot, bit) == distance) mask |= 1U << wanted_at(bit);
    }
    return mask * each_field;
  }

  /// An integer is left among other slots' bits, for the operation that follows to mask.
  template <int slot>
  static TILEWISE_INLINE u32 in_place(u32 word) {
    if constexpr (packed.is_integer()) return word >> slot * packed.bits();
    u32 bits = 0;
    static_for<16>([&](auto each) {
      constexpr int distance = each.value - 6;
      constexpr u32 mask = bits_moved_by(slot, distance);
      const u32 moved = distance < 0 ? word >> (6 - each.value) % 32 : word << (distance & 31);
      if constexpr (mask != 0) bits |= moved & mask;
    });
    return bits;
  }

  /// A narrow float's bits read as its value times a power of two, subnormals included.
  template <int bits>
  static TILEWISE_INLINE u32 rebiased(u32 pair) {
    constexpr u32 wide_bias = is_f16 ? 15 : 127;
    constexpr u32 exponent = 2 * wide_bias - (bits == 8 ? 7 : 1);
    return Pair::times(pair, (exponent << (is_f16 ? 10 : 7)) * 0x00010001);
  }

  /// Bytes of a group's entry, in the pattern of `selector`. Its bytes from 4 on are of `other`.
  TILEWISE_INLINE u32 from_entry(int group, u32 selector, u32 other = 0) const {
    const int first = group * packed.entry_bytes();
    const u32 own_bytes = ~selector >> 2 & 0x1111;
    return __byte_perm(entries_[first / 4], other, selector + first % 4 * own_bytes);
  }

  TILEWISE_INLINE u32 scales(int group) const {
    if constexpr (packed.is(Packing::nvfp4)) {
      return rebiased<8>(from_entry(group, 0x4040) << (is_f16 ? 7 : 4));
    } else if constexpr (packed.is(Packing::mxfp4)) {
      const u32 powers = from_entry(group, 0x4040) << 7;
      const float power = widen<DType::bf16>(powers);
      return is_f16 ? pack<DType::f16>({power, power}) : powers;
    }
    return from_entry(group, 0x1010);
  }

  static TILEWISE_INLINE u32 times_power(u32 bf16_pair, int exponent, bool negated = false) {
    return Pair::times(bf16_pair, ((negated ? 0x8000 : 0) | (127 + exponent) << 7) * 0x00010001U);
  }

  TILEWISE_INLINE u32 shrunk_float_scales(int group) const {
    constexpr int exponent = (packed.bits() == 8 ? 120 : 126) - packed.shrinking();
    if constexpr (packed.is(Packing::mxfp4)) return scales(group) + (exponent << 7) * each_field;
    return times_power(scales(group), exponent);
  }

  /// BF16's first 256 codes are multiples of 2⁻¹³³, so both halves of a byte can stay where they
  /// are.
  template <int slot>
  TILEWISE_INLINE u32 shrunk_integers(u32 word, int group) const {
    constexpr int place = slot % 2 * 4;
    const u32 codes = word >> slot / 2 * 8 & (15 << place) * each_field;
    const u32 steps = times_power(scales(group), 133 - place - packed.shrinking());
    if constexpr (packed.format.zero_points) {
      return Pair::times(Pair::minus(codes, from_entry(group, 0x4242) << place), steps);
    }
    return Pair::fused(codes, steps, times_power(scales(group), 3 - packed.shrinking(), true));
  }

  /// Codes less their zero point, exactly.
  TILEWISE_INLINE u32 differences(u32 bits, int group) const {
    constexpr u32 codes = ((1 << packed.bits()) - 1) * each_field;
    constexpr u32 middle = (1 << (packed.bits() - 1)) * each_field;
    if constexpr (packed.bits() <= fraction_bits) {
      const u32 zeros =
          packed.format.zero_points ? from_entry(group, 0x5252, carrier) : carrier | middle;
      return Pair::minus(masked_xor(bits, codes, carrier), zeros);
    }
    // BF16's fraction is a bit short. The top bit decides between subtracting 256 and 128.
    const u32 centred = Pair::minus(masked_xor(bits, codes ^ middle, carrier),
                                    masked_xor(bits, middle, carrier | middle));
    if constexpr (!packed.format.zero_points) return centred;
    const float zero = static_cast<float>(from_entry(group, 0x4442)) - 128;
    return Pair::minus(centred, pack<DType::bf16>({zero, zero}));
  }

  /// The same as four signs and magnitudes. E4M3's first 16 codes are evenly spaced.
  TILEWISE_INLINE u32 small_differences(u32 bits, int group) const {
    constexpr u32 signs = 0x80808080;
    const u32 zeros = packed.format.zero_points ? from_entry(group, 0x2222) : 0x08080808;
    const u32 codes = bits & 0x0f0f0f0f;
    const u32 if_negative = (zeros | signs) - codes;
    const u32 if_positive = ((codes | signs) - zeros) ^ signs;
    const u32 negative = spread_signs(if_negative);
    return (if_negative & negative) | (if_positive & ~negative);
  }

  u32 codes_[packed.lane_bytes() / 4];
  u32 entries_[(scale_bytes + 3) / 4];
};

}  // namespace tilewise::kernel
