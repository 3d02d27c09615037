// One operand's way from global memory, through the ring, to the tensor cores.
//
// In a stage it keeps the layout that it has in memory, as lines of 16-byte units. Where lines
// don't start and end on whole units, it is *ragged*. The units that cover each line are then
// copied as they lie, the last into a side buffer, and shifted into place when they have landed.
#pragma once

#include "gemm/mma/crew.cuh"
#include "gemm/tiles.cuh"
#include "ptx/cell.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

constexpr u32 nowhere = ~u32{0};

/// The crew goes down the lines in *passes*, and along long ones in *rounds*. A thread's lines are
/// so far apart that all are off 16 bytes alike, whatever the stride.
template <bool is_b>
class Operand {
 public:
  /// `k` is where the first step begins.
  TILEWISE_INLINE Operand(const MmaParams& params, const Tile& tile, u32 k)
      : params_(params),
        k_left_((spec.grouping == Grouping::along_k ? tile.depths.count : params.k) - k) {
    const u32 origin = is_b ? tile.column : tile.row;
    const u32 index = gathers ? 0 : index_of(origin + (k_major ? line() : lane() * unit_elements));
    const u32 depth = tile.depths.first + k + (k_major ? lane() * unit_elements : line());
    const i64 first = (is_b ? tile.weights : tile.batch) * matrix().batch_stride +
                      (k_major ? index : depth) * matrix().stride + (k_major ? depth : index);
    const u64 start = reinterpret_cast<u64>(matrix().data) + first * element_bytes;
    shift_ = spec.realigns() ? start % unit_bytes : 0;
    source_ = start - shift_;
    const u32 total = is_b ? params.n * (spec.gated() ? 2 : 1) : params.m;
    real_ = min(total - origin, is_b ? extent : min(tile.real_m, extent));
#pragma unroll
    for (int pass = 0; gathers && pass < passes; ++pass) {
      rows_[pass] = row_of_a(params, min(origin + line() + pass * pass_lines, params.m - 1));
    }
  }

  /// Starts one of `shares` shares of the next step's copies, for an operand that isn't ragged.
  /// There is no branch, so they can go between the multiplications.
  template <int share = 0, int shares = 1>
  TILEWISE_INLINE void copy_share(bool wanted, u32 stage) const {
    constexpr int count = rounds * passes;
#pragma unroll
    for (int i = share * count / shares; i < (share + 1) * count / shares; ++i) {
      start(own_copy(i / passes, i % passes), wanted, stage);
    }
  }

  /// Starts all of them but a ragged operand's last unit. Returns where that goes, or `nowhere`.
  TILEWISE_INLINE u32 copy(u32 stage) const {
    if (!is_ragged()) {
      copy_share(true, stage);
      return nowhere;
    }
    u32 last_unit = nowhere;
    const auto start_unless_last = [&](const Copy& one) {
      const bool is_last = one.wanted && !one.clears && one.source == source().cut_unit;
      if (is_last) last_unit = stage + one.place;
      start(one, !is_last, stage);
    };
#pragma unroll
    for (int i = 0; i < rounds * passes; ++i) start_unless_last(own_copy(i / passes, i % passes));
    // A line's threads take the overhangs of several passes at once.
#pragma unroll
    for (int first = 0; first < passes; first += line_lanes / hop) {
      start_unless_last(overhang_copy(first + lane() / hop));
    }
    return last_unit;
  }

  /// That unit may pass the end of the allocation, so the thread loads its elements, and waits.
  TILEWISE_INLINE uint4 load_last_unit(u32 place) const {
    return load_cut_unit<element_bytes>(source().cut_unit,
                                        place != nowhere ? source().cut_bytes : 0);
  }

  TILEWISE_INLINE void advance() {
    source_ += k_major ? shape.depth_bytes : spec.tile_k * pitch();
    k_left_ -= spec.tile_k;
  }

  /// Shifts the stage that has landed, which is `lead` steps behind. A warp has whole lines.
  TILEWISE_INLINE void realign_if_ragged(u32 stage, int lead) const {
    if (!is_ragged()) return;
    const int real_bytes = min(k_left_ + lead * spec.tile_k, spec.tile_k) * element_bytes;
    const bool is_cut = k_major && real_bytes < shape.depth_bytes;
    if (!__any_sync(all_lanes, shift_ != 0 || is_cut)) return;
    __syncwarp();
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int unit = round * line_lanes + lane();
      realign(stage, unit,
              k_major ? first_bytes(real_bytes - unit * unit_bytes) : first_bytes(unit_bytes));
    }
  }

  /// Reads the warp's `strip`th 16 rows or columns, over the `depth`th 32 bytes of its slice, as
  /// mma.sync orders their cells.
  static TILEWISE_INLINE void read(u32 (&cells)[4], u32 stage, int strip, int depth) {
    const u32 cell = lane_index() / 8;
    const u32 index = (is_b ? Crew::column() : Crew::row()) + (is_b ? cell / 2 : cell % 2) * 8;
    const u32 k_unit =
        Crew::slice() * shape.slice_bytes() / unit_bytes + (is_b ? cell % 2 : cell / 2);
    const u32 first = k_major ? swizzled(index + lane_index() % 8, k_unit)
                              : swizzled(k_unit * 8 + lane_index() % 8, index / 8);
    const int along = k_major ? depth : strip;
    const int down = k_major ? strip : depth;
    load_cells<!k_major>(cells, stage + start_in_stage + (first ^ along * 32) + down * 16 * length);
    if constexpr (spec.input == DType::tf32) {
#pragma unroll
      for (u32& word : cells) word = rounded_to_tf32(word);
    }
  }

 private:
  static constexpr bool k_major = is_b ? spec.right_k_major : spec.left_k_major;
  static constexpr bool gathers = !is_b && spec.gathers;
  static constexpr int element_bytes = size_of(spec.input);
  static constexpr int unit_elements = unit_bytes / element_bytes;
  static constexpr int extent = is_b ? shape.columns : shape.rows;
  static constexpr int start_in_stage = is_b ? shape.rows * shape.depth_bytes : 0;
  static constexpr int lines = k_major ? extent : spec.tile_k;
  static constexpr int length = k_major ? shape.depth_bytes : extent * element_bytes;
  static constexpr int line_units = length / unit_bytes;
  /// Of the swizzle, and of how far lines are off. Gated lines are half as far apart in memory.
  static constexpr int period = element_bytes > 1 ? 8 : is_b&& spec.gated() ? 32 : 16;
  static constexpr int most_line_lanes = Crew::threads / period;
  static constexpr int line_lanes = line_units < most_line_lanes ? line_units : most_line_lanes;
  static constexpr int rounds = line_units / line_lanes;
  static constexpr int pass_lines = Crew::threads / line_lanes;
  static constexpr int passes = (lines + pass_lines - 1) / pass_lines;
  /// From a unit to the next in memory. A gated line has its gate and up units in turn.
  static constexpr int hop = is_b && spec.gated() && !k_major ? 2 : 1;

  struct Copy {
    u32 place;  // in the stage
    u64 source;
    bool wanted;
    bool clears;
  };

  TILEWISE_INLINE void start(const Copy& one, bool wanted, u32 stage) const {
    // Shallow tiles are many. If all asked L2 for the same few lines, those would set the pace.
    constexpr bool is_shallow = shape.depth_bytes <= 64 && shape.accumulators() < 128;
    const bool through_l1 = is_shallow && source().is_small;
    wanted = wanted && one.wanted;
    copy_or_clear_unit_if(wanted && !through_l1, stage + one.place, one.source, one.clears);
    if constexpr (is_shallow) {
      copy_or_clear_unit_if<true>(wanted && through_l1, stage + one.place, one.source, one.clears);
    }
  }

  /// Of the unit that lies `units_on` after the thread's first in memory.
  TILEWISE_INLINE Copy copy_to(u32 place, int pass, int units_on) const {
    const int own = line() + pass * pass_lines;
    const int real_bytes = (k_major ? min(k_left_, spec.tile_k) : real_ / hop) * element_bytes;
    const bool in_line = (lane() / hop + units_on) * unit_bytes < shift_ + real_bytes;
    const bool is_line = own < (k_major ? real_ : k_left_);
    const u32 lines_on = gathers   ? rows_[pass]
                         : k_major ? index_of(pass * pass_lines)
                                   : pass * pass_lines;
    // Past the edge, the sums mean nothing. Past the end of k, they must stay as they are.
    return {place, source_ + lines_on * pitch() + units_on * unit_bytes,
            k_major ? is_line : in_line && own < lines, !(k_major ? in_line : is_line)};
  }

  TILEWISE_INLINE Copy own_copy(int round, int pass) const {
    return copy_to(place(round * line_lanes + lane()) + pass * pass_lines * length, pass,
                   round * line_lanes / hop);
  }

  TILEWISE_INLINE Copy overhang_copy(int pass) const {
    return copy_to(overhang() + pass * pass_lines * hop * unit_bytes, pass,
                   line_units / hop - lane() / hop);
  }

  /// One unit of each of the thread's lines, of which only the `kept` bits stay.
  TILEWISE_INLINE void realign(u32 stage, int unit, uint4 kept) const {
    constexpr int batch = passes < 4 ? passes : 4;
    const bool is_overhung = unit + hop >= line_units;
    const u32 next_step = pass_lines * (is_overhung ? hop * unit_bytes : length);
    const bool has_line = pass_lines <= lines || line() < lines;
    u32 own = stage + place(unit);
    u32 next = stage + (is_overhung ? overhang() : place(unit + hop));
#pragma unroll 1
    for (int first = 0; first < (k_major ? real_ : lines); first += batch * pass_lines) {
      uint4 low[batch] = {};
      uint4 high[batch] = {};
#pragma unroll
      for (int i = 0; i < batch && has_line; ++i, next += next_step) {
        low[i] = load_unit(own + i * pass_lines * length);
        high[i] = load_unit(next);
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < batch && has_line; ++i, own += pass_lines * length) {
        const uint4 bits = shifted(low[i], high[i], shift_);
        store_unit(own, {bits.x & kept.x, bits.y & kept.y, bits.z & kept.z, bits.w & kept.w});
      }
    }
  }

  TILEWISE_INLINE u32 index_of(u32 position) const {
    return is_b ? column_of_b(params_, position) : position;
  }

  // This thread's line of the first pass, and its unit of the first round.
  static TILEWISE_INLINE int line() { return Crew::thread() / line_lanes; }
  static TILEWISE_INLINE int lane() { return Crew::thread() % line_lanes; }

  /// The same unit of eight neighbouring lines falls in eight different groups of banks.
  static constexpr u32 swizzled(u32 line, u32 unit) {
    constexpr u32 span = line_units < 8 ? line_units : 8;
    return line * length + (unit ^ line * span / 8 % span) * unit_bytes;
  }
  static TILEWISE_INLINE u32 place(u32 unit) { return start_in_stage + swizzled(line(), unit); }
  TILEWISE_INLINE u32 overhang() const {
    return source().side_offset + (line() * hop + lane() % hop) * unit_bytes;
  }

  TILEWISE_INLINE const Matrix& matrix() const { return is_b ? params_.b : params_.a; }
  TILEWISE_INLINE const MmaSource& source() const {
    return is_b ? params_.b_source : params_.a_source;
  }
  TILEWISE_INLINE bool is_ragged() const {
    return spec.realigns() && !gathers && source().is_ragged;
  }
  TILEWISE_INLINE i64 pitch() const { return matrix().stride * element_bytes; }

  const MmaParams& params_;
  u64 source_;  // of this thread's first unit of the next step
  int shift_;
  int k_left_;  // from that step on
  int real_;    // of the tile's rows or columns
  u32 rows_[gathers ? passes : 1];
};

}  // namespace tilewise::kernel
