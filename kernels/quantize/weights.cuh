// Quantising, packing and unpacking a weight, as steps whose items are independent. The host runs
// this file too, and no product here is added to, so a fused multiply-add can change no result.
#pragma once

#include "quantize/stored.cuh"

namespace tilewise::kernel::weights {

enum class Step : u8 {
  // These write a weight, in this order.
  scale_columns,
  share_column_scales,
  write_entries,
  write_codes,
  // These read one.
  read_entries,
  read_codes,
};

/// A later one may cause an earlier, so the greatest is reported.
enum class Fault : u8 { none, overflow, zero_point, code, unfit_scale, scale, value };

constexpr Fault worse(Fault a, Fault b) { return a > b ? a : b; }

/// Unquantised weights: those to round, or where to dequantise to.
struct Values {
  void* data;
  DType type;
  i64 batch_stride;
  i64 column_stride;
  i64 depth_stride;

  constexpr i64 index(Place at) const {
    return at.matrix * batch_stride + at.column * column_stride + at.depth * depth_stride;
  }

  float get(i64 index) const {
    if (type == DType::f32) return static_cast<const float*>(data)[index];
    const u32 code = static_cast<const u16*>(data)[index];
    return type == DType::bf16 ? float_of(code << 16) : sixteen_bits(DType::f16).value_of(code);
  }

  void set(i64 first, const Run<float>& run, int count) const {
    if (type == DType::f32) return run.store(static_cast<float*>(data) + first, count);
    Run<u16> narrow{};
    for (int i = 0; i < run_depth; ++i)
      narrow.at[i] = static_cast<u16>(sixteen_bits(type).code_of(run.at[i]));
    narrow.store(static_cast<u16*>(data) + first, count);
  }
};

/// As `WeightCodes`.
struct Plain {
  u8* codes;
  float* scales;
  u8* zeros;
  float* column_scales;
};

/// Of some values and zero.
struct Range {
  float above = 0;
  float below = 0;
  bool is_finite = true;

  constexpr void include(float value) {
    above = greater(value, above);
    below = greater(-value, below);
    is_finite = is_finite && weights::is_finite(value);
  }
  constexpr float largest() const { return greater(above, below); }
};

/// It has either `values` or `plain`.
struct Job {
  Stored stored;
  Values values;
  Plain plain;
  SlabMap map;

  /// A step's items in each matrix, and what each of them covers.
  struct Grid {
    i64 columns;
    i64 depths;
    int columns_each;
    int depth_each;
  };

  constexpr Grid grid_of(Step step) const {
    const int group = stored.layout.group_k();
    switch (step) {
      case Step::scale_columns: return {stored.n, 1, 1, 0};
      case Step::share_column_scales: return {1, 1, 0, 0};
      case Step::write_entries:
        return {stored.padded_blocks(), stored.padded_groups(), stored.block_columns, group};
      case Step::write_codes: return {stored.padded_n(), stored.slabs(), 1, stored.layout.slab_k()};
      case Step::read_entries:
        return {stored.blocks(), stored.groups(), stored.block_columns, group};
      default: return {stored.n, (stored.k + run_depth - 1) / run_depth, 1, run_depth};
    }
  }

  constexpr i64 items_in(Step step) const {
    return stored.batch * grid_of(step).columns * grid_of(step).depths;
  }

  Fault run(Step step, i64 item) const {
    const Grid grid = grid_of(step);
    const i64 column = item / grid.depths;
    const Place at{column / grid.columns, column % grid.columns * grid.columns_each,
                   item % grid.depths * grid.depth_each};
    switch (step) {
      case Step::scale_columns: return scale_column(at);
      case Step::share_column_scales: share_column_scales(at); break;
      case Step::write_entries: return write_entry(at);
      case Step::write_codes: return write_slab(at);
      case Step::read_entries: read_entry(at); break;
      case Step::read_codes: read_run(at); break;
    }
    return Fault::none;
  }

  constexpr bool rounds() const { return values.data != nullptr; }
  constexpr bool is(Packing packing) const { return stored.layout.is(packing); }

  /// As much of so many columns and depths as there is.
  Range range_from(Place at, i64 columns, i64 depths) const {
    const i64 count = stored.k - at.depth < depths ? stored.k - at.depth : depths;
    Range range;
    for (; columns > 0 && at.column < stored.n; --columns, ++at.column) {
      const i64 first = values.index(at);
      for (i64 i = 0; i < count; ++i) range.include(values.get(first + i * values.depth_stride));
    }
    return range;
  }

  /// Packed FP8 keeps a column's largest scale in FP32, and its groups' as ratios to that.
  float common_scale(Place at) const {
    if (!is(Packing::fp8)) return 1;
    const float* const scales = plain.scales + stored.entry_index({at.matrix, at.column, 0});
    if (!stored.has_entries()) return *scales;
    Range range;
    for (i64 i = 0; i < stored.groups(); ++i) range.include(scales[i]);
    return range.largest();
  }

  Fault scale_column(Place at) const {
    const i64 index = stored.column_index(at);
    float& scale = stored.column_scales[index];
    if (rounds()) {
      scale = range_from(at, 1, stored.k).largest() / (is(Packing::nvfp4) ? 6 * 448.0F : 448.0F);
      return Fault::none;
    }
    scale = common_scale(at) * (plain.column_scales != nullptr ? plain.column_scales[index] : 1);
    return is_finite(scale) ? Fault::none : Fault::scale;
  }

  /// NVFP4 has one for each matrix.
  void share_column_scales(Place at) const {
    float* const scales = stored.column_scales + stored.column_index(at);
    float largest = 0;
    for (i64 i = 0; i < stored.n; ++i) largest = greater(scales[i], largest);
    for (i64 i = 0; i < stored.n; ++i) scales[i] = largest;
  }

  static constexpr float ratio(float value, float scale) { return scale != 0 ? value / scale : 0; }

  /// Scales are rounded up, so that no weight is more than half a step from its code.
  Entry integer_entry(const Range& range) const {
    const int middle = stored.usual_zero();
    const auto steps = static_cast<float>(middle);
    if (!stored.layout.format.zero_points) {
      const float least = greater(range.above / (steps - 1), range.below / steps);
      return {stored.scale_type().rounded_up(least), middle};
    }
    const float span = range.above + range.below;
    const float scale = stored.scale_type().rounded_up(span / static_cast<float>(2 * middle - 1));
    return {scale, nearest_within(ratio(range.below, scale), 0, 2 * middle - 1)};
  }

  /// It brings the largest magnitude to between 3.5 and 7, unless the kernels would read it as 0.
  float power_of_two_for(float largest) const {
    const float least = stored.layout.input == DType::f16 ? 0x1p-24F : 0x1p-126F;
    return greater(float_of((bits_of(largest / 4) + (1U << 21)) & infinite_bits), least);
  }

  Entry chosen_entry(Place at) const {
    const Range range = range_from(at, stored.block_columns, stored.layout.group_k());
    if (stored.layout.is_integer()) return integer_entry(range);
    if (is(Packing::mxfp4)) return {power_of_two_for(range.largest()), 0};
    return {ratio(range.largest() / (is(Packing::nvfp4) ? 6.0F : 448.0F), stored.column_scale(at)),
            0};
  }

  Fault fault_in(Entry given) const {
    if (!is_finite(given.scale)) return Fault::scale;
    const bool is_power_of_two = (bits_of(given.scale) & ~infinite_bits) == 0;
    if ((is(Packing::mxfp4) && !is_power_of_two && given.scale != 0x1p-127F) ||
        (is(Packing::nvfp4) && e4m3().rounded(magnitude_of(given.scale)) != given.scale)) {
      return Fault::unfit_scale;
    }
    return given.zero >> stored.layout.bits() != 0 ? Fault::zero_point : Fault::none;
  }

  Fault write_entry(Place at) const {
    if (!stored.holds(at) || rounds()) {
      stored.set_entry(at, stored.holds(at) ? chosen_entry(at) : Entry{0, 0});
      return Fault::none;
    }
    const i64 index = stored.entry_index(at);
    const Entry given{plain.scales[index], plain.zeros != nullptr ? plain.zeros[index] : 0};
    const float common = stored.is_packed() ? common_scale(at) : 1;
    stored.set_entry(at, {ratio(given.scale, common), given.zero});
    return fault_in(given);
  }

  constexpr int count_in_run(Place at) const {
    if (!stored.holds(at)) return 0;
    return stored.k - at.depth < run_depth ? static_cast<int>(stored.k - at.depth) : run_depth;
  }

  Fault round_run(Place at, Entry entry, u8* codes) const {
    const float scale = entry.scale * stored.column_scale(at);
    const i64 first = values.index(at);
    bool all_finite = true;
    for (int i = 0, count = count_in_run(at); i < count; ++i) {
      const float value = values.get(first + i * values.depth_stride);
      all_finite = all_finite && is_finite(value);
      codes[i] = static_cast<u8>(stored.code_of(ratio(value, scale), entry));
    }
    return all_finite ? Fault::none : Fault::value;
  }

  Fault copy_run(Place at, u8* codes) const {
    const i64 first = stored.code_index(at);
    bool all_valid = true;
    for (int i = 0, count = count_in_run(at); i < count; ++i) {
      const u8 code = codes[i] = plain.codes[first + i];
      all_valid =
          all_valid && (is(Packing::fp8) ? code % 128 != 127 : code >> stored.layout.bits() == 0);
    }
    return all_valid ? Fault::none : Fault::code;
  }

  /// The padding counts: the kernels multiply it by zeros, and infinity would give NaN.
  bool overflows(Place at, Entry entry, const u8* codes) const {
    Range range;
    for (int i = 0; i < run_depth; ++i) range.include(stored.value_of(codes[i], entry));
    const float weight = stored.scaled(range.largest(), entry.scale) * stored.column_scale(at);
    return !is_finite(stored.scale_type().rounded(weight)) || stored.is_too_great(entry.scale);
  }

  Fault write_slab(Place first) const {
    u8 codes[deepest_slab] = {};
    Fault fault = Fault::none;
    for (int depth = 0; depth < stored.layout.slab_k(); depth += run_depth) {
      const Place at{first.matrix, first.column, first.depth + depth};
      if (!stored.is_packed() && !stored.holds(at)) break;
      const Entry entry = stored.entry(at);
      u8* const run = codes + depth;
      fault = worse(fault, rounds() ? round_run(at, entry, run) : copy_run(at, run));
      if (overflows(at, entry, run)) fault = worse(fault, Fault::overflow);
    }
    stored.write_slab(map, first, codes);
    return fault;
  }

  void read_entry(Place at) const {
    const Entry entry = stored.entry(at);
    plain.scales[stored.entry_index(at)] = entry.scale;
    if (plain.zeros != nullptr) plain.zeros[stored.entry_index(at)] = static_cast<u8>(entry.zero);
    if (plain.column_scales != nullptr && at.depth == 0)
      plain.column_scales[stored.column_index(at)] = stored.column_scale(at);
  }

  void read_run(Place at) const {
    const int count = count_in_run(at);
    const i64 first = stored.code_index(at);
    const Run<u8> codes = stored.read_codes(map, at);
    if (plain.codes != nullptr) return codes.store(plain.codes + first, count);
    const Entry entry = stored.entry(at);
    const float column_scale = stored.column_scale(at);
    Run<float> run{};
    for (int i = 0; i < run_depth; ++i)
      run.at[i] = stored.scaled(stored.value_of(codes.at[i], entry), entry.scale) * column_scale;
    values.set(first, run, count);
  }
};

}  // namespace tilewise::kernel::weights
