// Where a packed weight's codes and scales lie. The host includes this file too.
//
// B is cut into *strips* of 8 columns, each of which lies in one piece, so weights can be joined or
// cut at any strip. Along k, a strip is a row of *slabs*. A slab holds what a warp feeds the tensor
// cores for 128 bytes of A's k, lane after lane, with each bit placed where unpacking costs least.
//
// The scales are a second array of strips. There a *line* holds, column after column, the entries
// for one slab or one group, whichever is deeper. Both arrays are padded with zeros.
#pragma once

#include "gemm/params.cuh"
#include "tilewise/formats.hpp"

namespace tilewise::kernel {

constexpr int strip_columns = 8;
constexpr int slab_registers = 8;  // that a lane makes of one slab of a strip

/// A weight is packed for one type of A.
struct PackedLayout {
  WeightFormat format;
  DType input;

  constexpr bool is(Packing packing) const { return format.packing == packing; }
  constexpr bool is_integer() const { return is(Packing::int4) || is(Packing::int8); }
  constexpr bool has_column_scales() const { return is(Packing::nvfp4) || is(Packing::fp8); }
  constexpr int bits() const { return is(Packing::int8) || is(Packing::fp8) ? 8 : 4; }

  /// BF16's range is so wide that codes can be read as subnormal numbers and scaled in one step, if
  /// the weights are left smaller by 2 to this power. Alpha makes up for it.
  constexpr int shrinking() const {
    return input == DType::bf16 && (is(Packing::int4) || is(Packing::mxfp4) || is(Packing::fp8))
               ? 64
               : 0;
  }

  // A register has two or four *fields*, one for each element. So has a word of codes, and each of
  // its fields has a *slot* for each of several registers.
  constexpr int field_bits() const { return input == DType::e4m3 ? 8 : 16; }
  constexpr int fields() const { return 32 / field_bits(); }
  constexpr int slots() const { return field_bits() / bits(); }
  constexpr int register_k() const { return 4 * fields(); }
  constexpr int slab_k() const { return slab_registers * register_k(); }
  constexpr int lane_bytes() const { return slab_registers / slots() * 4; }
  constexpr int slab_bytes() const { return 32 * lane_bytes(); }

  /// Where in its field a bit of a code is kept.
  constexpr int kept_at(int slot, int bit) const {
    if (is_integer() || is(Packing::fp8)) return slot * bits() + bit;
    constexpr int for_bf16[4][4] = {{6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {10, 11, 13, 14}};
    constexpr int for_f16[4][4] = {{9, 10, 11, 15}, {6, 7, 8, 12}, {3, 4, 5, 14}, {0, 1, 2, 13}};
    constexpr int for_e4m3[4][4] = {{2, 3, 4, 7}, {0, 1, 5, 6}};
    return (input == DType::bf16 ? for_bf16 : input == DType::f16 ? for_f16 : for_e4m3)[slot][bit];
  }

  struct CodePlace {
    i64 word;  // of 32 bits
    int field_start;
    int slot;
  };

  constexpr i64 strip_bytes(i64 k) const { return (k + slab_k() - 1) / slab_k() * slab_bytes(); }

  /// Of the code at `depth` in a column of a B that is `k` deep. Its bit b is that word's bit
  /// `field_start + kept_at(slot, b)`.
  constexpr CodePlace code_at(i64 column, i64 depth, i64 k) const {
    const int in_slab = static_cast<int>(depth % slab_k());
    const int lane = static_cast<int>(column % strip_columns) * 4 + in_slab / fields() % 4;
    const int index = in_slab / register_k();
    const i64 byte = column / strip_columns * strip_bytes(k) + depth / slab_k() * slab_bytes() +
                     i64{lane} * lane_bytes();
    return {byte / 4 + index / slots(), in_slab % fields() * field_bits(), index % slots()};
  }

  /// An entry is an E8M0 or E4M3 byte, or else a scale of this type. A zero point follows it, as a
  /// 16-bit integer.
  constexpr DType scale_type() const { return input == DType::f16 ? DType::f16 : DType::bf16; }
  constexpr int entry_bytes() const {
    return is(Packing::mxfp4) || is(Packing::nvfp4) ? 1 : format.zero_points ? 4 : 2;
  }
  constexpr int group_k() const { return format.group_size != 0 ? format.group_size : 0x7fffffff; }
  constexpr int line_k() const { return group_k() > slab_k() ? group_k() : slab_k(); }
  constexpr int line_entries() const { return line_k() / group_k(); }  // for each column
  constexpr int line_bytes() const { return strip_columns * line_entries() * entry_bytes(); }
  constexpr i64 lines_in(i64 k) const { return (k + line_k() - 1) / line_k(); }
  constexpr i64 strip_scale_bytes(i64 k) const { return lines_in(k) * line_bytes(); }

  /// The first byte of the entry for that code.
  constexpr i64 entry_at(i64 column, i64 depth, i64 k) const {
    const i64 entry = column % strip_columns * line_entries() + depth % line_k() / group_k();
    return column / strip_columns * strip_scale_bytes(k) + depth / line_k() * line_bytes() +
           entry * entry_bytes();
  }
};

}  // namespace tilewise::kernel
