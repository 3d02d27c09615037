// Reading and writing a quantised weight's memory. The host runs this file too.
#pragma once

#include "gemm/packing.cuh"
#include "quantize/floats.cuh"

namespace tilewise::kernel::weights {

using u8 = unsigned char;

constexpr int deepest_slab = 128;
/// No group is smaller.
constexpr int run_depth = 16;

/// Neighbours along k, which share their scales.
template <typename T>
struct alignas(16) Run {
  T at[run_depth];

  /// Its first so many. A GPU stores a whole, aligned one 16 bytes at a time.
  void store(T* to, int count) const {
    if (count == run_depth && reinterpret_cast<u64>(to) % alignof(Run) == 0) {
      *reinterpret_cast<Run*>(to) = *this;
      return;
    }
    for (int i = 0; i < run_depth; ++i) {
      if (i < count) to[i] = at[i];
    }
  }
};

/// A place in a batch of Bs. A weight's rows are B's columns.
struct Place {
  i64 matrix;
  i64 column;
  i64 depth;
};

/// What a group's codes are multiplied by, after the zero point is taken from an integer's.
struct Entry {
  float scale;
  int zero;
};

/// `PackedLayout::code_at` within one column's slab, worked out once.
struct SlabMap {
  u8 word[deepest_slab];
  /// Of a code's low four bits. Any others follow them.
  u8 bit[deepest_slab][4];

  static constexpr SlabMap of(const PackedLayout& layout) {
    SlabMap map{};
    for (int depth = 0; depth < layout.slab_k(); ++depth) {
      const auto [word, field_start, slot] = layout.code_at(0, depth, layout.slab_k());
      map.word[depth] = static_cast<u8>(word);
      for (int bit = 0; bit < 4; ++bit)
        map.bit[depth][bit] = static_cast<u8>(field_start + layout.kept_at(slot, bit));
    }
    return map;
  }

  constexpr u32 scattered(int depth, u32 code) const {
    const u8* const at = bit[depth];
    return (code & 1) << at[0] | (code >> 1 & 1) << at[1] | (code >> 2 & 1) << at[2] |
           code >> 3 << at[3];
  }

  constexpr u32 gathered(int depth, u32 from, int code_bits) const {
    const u8* const at = bit[depth];
    const u32 code = (from >> at[0] & 1) | (from >> at[1] & 1) << 1 | (from >> at[2] & 1) << 2 |
                     from >> at[3] << 3;
    return code & ((1U << code_bits) - 1);
  }
};

/// FP8 for FP8 inputs is left as rows of E4M3, with blocks of FP32 scales. All else is packed.
struct Stored {
  PackedLayout layout;
  i64 batch;
  i64 n;
  i64 k;
  int block_columns;
  u8* codes;
  u8* entries;
  float* column_scales;

  constexpr bool is_packed() const {
    return !layout.is(Packing::fp8) || layout.input != DType::e4m3;
  }
  constexpr bool has_entries() const { return is_packed() || layout.format.group_size != 0; }
  constexpr bool has_column_scales() const {
    return is_packed() ? layout.has_column_scales() : !has_entries();
  }

  constexpr i64 padded_n() const {
    return is_packed() ? (n + strip_columns - 1) / strip_columns * strip_columns : n;
  }
  constexpr i64 slabs() const { return (k + layout.slab_k() - 1) / layout.slab_k(); }
  constexpr i64 blocks() const { return (n + block_columns - 1) / block_columns; }
  constexpr i64 groups() const { return (k + layout.group_k() - 1) / layout.group_k(); }
  constexpr i64 padded_blocks() const { return is_packed() ? padded_n() : blocks(); }
  constexpr i64 padded_groups() const {
    return is_packed() ? layout.lines_in(k) * layout.line_entries() : groups();
  }

  constexpr i64 code_bytes() const {
    return batch * (is_packed() ? padded_n() / strip_columns * layout.strip_bytes(k) : n * k);
  }
  constexpr i64 entry_bytes() const {
    if (!has_entries()) return 0;
    return batch * padded_blocks() * padded_groups() * (is_packed() ? layout.entry_bytes() : 4);
  }

  // Indices into row-major arrays without padding.
  constexpr i64 column_index(Place at) const { return at.matrix * n + at.column; }
  constexpr i64 code_index(Place at) const { return column_index(at) * k + at.depth; }
  constexpr i64 entry_index(Place at) const {
    return (at.matrix * blocks() + at.column / block_columns) * groups() +
           at.depth / layout.group_k();
  }

  constexpr bool holds(Place at) const { return at.column < n && at.depth < k; }
  constexpr FloatType scale_type() const { return sixteen_bits(layout.scale_type()); }
  constexpr int usual_zero() const { return 1 << (layout.bits() - 1); }

  float column_scale(Place at) const {
    return has_column_scales() && at.column < n ? column_scales[column_index(at)] : 1;
  }

  /// E8M0's least code reads as zero, as it does in the kernels.
  Entry entry(Place at) const {
    if (!has_entries()) return {1, 0};
    if (!is_packed()) return {reinterpret_cast<const float*>(entries)[entry_index(at)], 0};
    const u8* const bytes = packed_entry(at);
    if (layout.is(Packing::mxfp4)) return {float_of(u32{*bytes} << 23), 0};
    if (layout.is(Packing::nvfp4)) return {e4m3().value_of(*bytes), 0};
    const auto* const halves = reinterpret_cast<const u16*>(bytes);
    return {scale_type().value_of(halves[0]), layout.format.zero_points ? halves[1] : usual_zero()};
  }

  /// Rounds the scale to its type.
  void set_entry(Place at, Entry entry) const {
    if (!has_entries()) return;
    if (!is_packed()) {
      reinterpret_cast<float*>(entries)[entry_index(at)] = entry.scale;
    } else if (layout.is(Packing::mxfp4)) {
      *packed_entry(at) = static_cast<u8>(bits_of(entry.scale) >> 23);
    } else if (layout.is(Packing::nvfp4)) {
      *packed_entry(at) = static_cast<u8>(e4m3().code_of(magnitude_of(entry.scale)));
    } else {
      auto* const halves = reinterpret_cast<u16*>(packed_entry(at));
      halves[0] = static_cast<u16>(scale_type().code_of(entry.scale));
      if (layout.format.zero_points) halves[1] = static_cast<u16>(entry.zero);
    }
  }

  /// From a multiple of the run's depth.
  Run<u8> read_codes(const SlabMap& map, Place at) const {
    Run<u8> run{};
    if (!is_packed()) {
      const u8* const from = codes + code_index(at);
      for (int i = 0; i < run_depth; ++i) run.at[i] = at.depth + i < k ? from[i] : 0;
      return run;
    }
    const int first = static_cast<int>(at.depth) & (layout.slab_k() - 1);
    const u32* const words = slab_words({at.matrix, at.column, at.depth - first});
    const int bits = layout.bits();
    for (int i = 0; i < run_depth; ++i)
      run.at[i] = static_cast<u8>(map.gathered(first + i, words[map.word[first + i]], bits));
    return run;
  }

  /// A column's whole slab, from its start.
  void write_slab(const SlabMap& map, Place at, const u8* from) const {
    const int depth = layout.slab_k();
    if (!is_packed()) {
      for (int i = 0; i < depth && at.depth + i < k; ++i) codes[code_index(at) + i] = from[i];
      return;
    }
    constexpr int most_words = 16;
    u32 words[most_words] = {};
    for (int i = 0; i < depth; ++i) words[map.word[i]] |= map.scattered(i, from[i]);
    u32* const to = slab_words(at);
    // Four lanes' bytes are so many words.
    for (int i = 0; i < layout.lane_bytes(); ++i) to[i] = words[i];
  }

  constexpr float value_of(u32 code, Entry entry) const {
    if (layout.is_integer()) return static_cast<float>(static_cast<int>(code) - entry.zero);
    return layout.is(Packing::fp8) ? e4m3().value_of(code) : e2m1().value_of(code);
  }

  constexpr u32 code_of(float value, Entry entry) const {
    if (!layout.is_integer())
      return layout.is(Packing::fp8) ? e4m3().code_of(value) : e2m1().code_of(value);
    return nearest_within(value, -entry.zero, 2 * usual_zero() - 1 - entry.zero) + entry.zero;
  }

  /// What the kernels multiply by, before the column's scale. FP16 ones narrow an E8M0 scale first.
  constexpr float scaled(float value, float scale) const {
    if (layout.input == DType::e4m3) return value * scale;
    if (layout.is(Packing::mxfp4)) scale = scale_type().rounded(scale);
    return scale_type().rounded(value * scale * power_of_two(-layout.shrinking())) *
           power_of_two(layout.shrinking());
  }

  /// Kernels that shrink the weights read codes as subnormals, and enlarge the scales for that.
  constexpr bool is_too_great(float scale) const {
    return layout.shrinking() != 0 && magnitude_of(scale) >= power_of_two(layout.shrinking() - 8);
  }

  u8* packed_entry(Place at) const {
    return entries + layout.entry_at(at.matrix * padded_n() + at.column, at.depth, k);
  }
  u32* slab_words(Place at) const {
    return reinterpret_cast<u32*>(codes) +
           layout.code_at(at.matrix * padded_n() + at.column, at.depth, k).word;
  }
};

}  // namespace tilewise::kernel::weights
