// The producers for operands that TMA can't address, because their lines don't start on 16 bytes.
//
// A warpgroup copies the aligned 16-byte units that cover each line straight into the ring, so the
// bytes in flight cost no registers. A line then lies up to 15 bytes too far along, and its ninth
// unit hangs over into a side buffer. Some steps later, the same threads shift it into place.
#pragma once

#include "gemm/hopper/producer.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

constexpr int realigner_warps = warpgroup_size / warp_size;

/// A thread's part in loading one tile of an operand. The warpgroup passes over a slab 16 lines at
/// a time, so a thread's lines are all off by the same amount, whatever the stride.
///
/// Each scheduler has only one of these warps, which leaves nothing to hide its latencies. That is
/// why the passes are unrolled and free of branches.
template <bool left, bool realigned = left ? spec.left_realigned : spec.right_realigned>
class Loader {
 public:
  TILEWISE_INLINE Loader(const HopperParams& params, const Tile& tile, u32 k) : params_(params) {
    const u32 origin = left ? tile.row : tile.column;
    const u32 extent = (left ? params.left : params.right).extent;
    const i64 first = (is_b ? tile.weights : tile.batch) * matrix().batch_stride +
                      (i64{k_major ? origin : k} + line()) * matrix().stride +
                      (k_major ? k : origin);
    const u64 start = reinterpret_cast<u64>(matrix().data) + first * element_bytes;
    shift_ = start % unit_bytes;
    source_ = start - shift_;
    rest_ = min(extent - min(origin, extent), tile_extent + unit_bytes);
  }

  /// Starts to copy the next stage, which begins at `k`.
  TILEWISE_INLINE void start(const Ring& ring, u32 k) {
#pragma unroll 1
    for (int slab = 0; slab < spec.slabs(); ++slab, k += spec.slab_k()) {
      // Copies that can be cut short take three times the instructions. Until the end of k is near,
      // what a whole unit takes from past an edge is inside the matrix, and in no sum that is
      // stored.
      const int real_k = min(static_cast<int>(params_.k - k), spec.slab_k() + unit_bytes);
      if (real_k == spec.slab_k() + unit_bytes) {
        copy_slab<Limit::none>(ring, slab, {rest_, real_k});
      } else {
        // Or what this rare path needs would be held in registers throughout.
        const Rest rest{static_cast<int>(hidden(rest_)), real_k};
        if (rest.extent == tile_extent + unit_bytes || matrix_end(rest) % unit_bytes == 0) {
          copy_slab<Limit::line>(ring, slab, rest);
        } else {
          copy_slab<Limit::matrix>(ring, slab, rest);
        }
      }
      source_ += k_major ? line_bytes : spec.slab_k() * pitch();
    }
  }

  /// Shifts a stage whose copies have landed.
  TILEWISE_INLINE void finish(const Ring& ring) const {
    if (spec.input != DType::tf32 && !__any_sync(all_lanes, shift_ != 0)) return;
    const bool is_last = unit() + 1 == line_units;
    const u32 next_step = pass_lines * (is_last ? unit_bytes : line_bytes);
#pragma unroll 1
    for (int slab = 0; slab < spec.slabs(); ++slab) {
      const u32 own = place(ring, slab, unit());
      const u32 next = is_last ? overhang(ring, slab) : place(ring, slab, unit() + 1);
#pragma unroll
      for (int first = 0; first < passes; first += batch) {
        uint4 low[batch];
        uint4 high[batch];
#pragma unroll
        for (int i = 0; i < batch && first + i < passes; ++i) {
          // Half a pass may lie past the slab. Its threads read the pass before, and store nothing.
          const int pass = is_in_slab(first + i) ? first + i : first + i - 1;
          low[i] = load_unit(own + pass * pass_bytes);
          high[i] = load_unit(next + pass * next_step);
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < batch && first + i < passes; ++i) {
          uint4 whole = shifted(low[i], high[i], shift_);
          if constexpr (spec.input == DType::tf32) {
            whole = {rounded_to_tf32(whole.x), rounded_to_tf32(whole.y), rounded_to_tf32(whole.z),
                     rounded_to_tf32(whole.w)};
          }
          if (is_in_slab(first + i)) store_unit(own + (first + i) * pass_bytes, whole);
        }
      }
    }
  }

 private:
  /// What a copy may have to stop at.
  enum class Limit { none, line, matrix };

  /// What is left of the matrix from a slab's corner on, counted to just past the slab.
  struct Rest {
    int extent;
    int k;
  };

  static constexpr bool is_b = left == spec.swap_ab;
  static constexpr int tile_extent = left ? spec.tile_rows : spec.tile_columns;
  static constexpr bool k_major = left ? spec.left_k_major : spec.right_k_major;
  static constexpr int element_bytes = size_of(spec.input);
  static constexpr int slab_bytes = left ? spec.left_slab_bytes() : spec.right_slab_bytes();
  static constexpr int line_units = line_bytes / unit_bytes;
  static constexpr int pass_lines = warpgroup_size / line_units;
  static constexpr int pass_bytes = pass_lines * line_bytes;
  static constexpr int passes = (slab_bytes + pass_bytes - 1) / pass_bytes;
  /// Where k runs across the lines, a slab is boxes of one line's width, as TMA would lay them.
  static constexpr int box_passes = k_major ? passes : spec.slab_k() / pass_lines;
  static constexpr int batch = 4;

  template <Limit limit>
  TILEWISE_INLINE void copy_slab(const Ring& ring, int slab, Rest rest) const {
    constexpr int unrolled = limit == Limit::matrix ? 1 : passes;
#pragma unroll unrolled
    for (int pass = 0; pass < passes; ++pass) {
      copy<limit>(true, place(ring, slab, unit()) + pass * pass_bytes, pass, unit(), rest);
    }
    // The eight threads of a line take the ninth units of eight passes at once.
#pragma unroll unrolled
    for (int first = 0; first < passes; first += line_units) {
      const int pass = first + unit();
      copy<limit>(shift_ != 0 && pass < passes,
                  overhang(ring, slab) + pass * pass_lines * unit_bytes, pass, line_units, rest);
    }
  }

  /// With a limit, zeros take the place of whatever lies past the end of k or of a line.
  template <Limit limit>
  TILEWISE_INLINE void copy(bool wanted, u32 address, u32 pass, int unit, Rest rest) const {
    const int lines_on = (k_major ? pass : pass % box_passes) * pass_lines;
    const int bytes_on = (k_major ? 0 : pass / box_passes * line_bytes) + unit * unit_bytes;
    const int real = min(rest.extent, tile_extent);
    const int bytes = (k_major ? rest.k : real) * element_bytes + shift_ - bytes_on;
    const bool is_line = line() + lines_on < (k_major ? real : rest.k);
    const u64 source = source_ + lines_on * pitch() + bytes_on;
    const int real_bytes = k_major || is_line ? bytes : 0;
    wanted = wanted && (k_major ? is_line : bytes > 0);
    // compute-sanitizer counts a cut copy as a whole unit, which here may overrun the allocation.
    if (limit == Limit::matrix && wanted &&
        matrix_end(rest) - static_cast<u32>(source) < unit_bytes) {
      store_unit(address, load_cut_unit<element_bytes>(source, real_bytes));
    } else {
      copy_unit_if<limit != Limit::none>(wanted, address, source, real_bytes);
    }
  }

  /// The low half of that address, for a slab that is near it along both axes.
  TILEWISE_INLINE u32 matrix_end(Rest rest) const {
    return source_ + shift_ + ((k_major ? rest.extent : rest.k) - 1 - line()) * pitch() +
           (k_major ? rest.k : rest.extent) * element_bytes;
  }

  // A warp's lines are four apart. Where the stride is a multiple of 4 bytes, they are off alike.
  static TILEWISE_INLINE int line() {
    return threadIdx.x / warp_size % realigner_warps + lane_index() / line_units * realigner_warps;
  }
  static TILEWISE_INLINE int unit() { return lane_index() % line_units; }
  static TILEWISE_INLINE bool is_in_slab(int pass) {
    return (pass + 1) * pass_bytes <= slab_bytes || line() < pass_lines / 2;
  }

  TILEWISE_INLINE const Matrix& matrix() const { return is_b ? params_.b : params_.a; }
  TILEWISE_INLINE i64 pitch() const { return matrix().stride * element_bytes; }

  /// Where the swizzle puts a unit of this thread's first line.
  static TILEWISE_INLINE u32 place(const Ring& ring, int slab, int unit) {
    return (left ? ring.left() : ring.right()) + slab * slab_bytes + line() * line_bytes +
           (unit ^ line() % line_units) * unit_bytes;
  }
  TILEWISE_INLINE u32 overhang(const Ring& ring, int slab) const {
    return ring.shared.at(params_.side_offset + ring.stage * spec.stage_side_bytes()) +
           (left ? 0 : spec.left_overhang_bytes()) + slab * slab_bytes / line_units +
           line() * unit_bytes;
  }

  const HopperParams& params_;
  u64 source_;  // the unit in which this thread's first line of the next slab starts
  int shift_;
  int rest_;  // of the rows or columns, as in `Rest`
};

/// The other operand may suit TMA.
template <bool left>
class Loader<left, false> {
 public:
  TILEWISE_INLINE Loader(const HopperParams& params, const Tile& tile, u32)
      : params_(params), tile_(tile), is_mine_(warp_index() % realigner_warps == 0) {}

  TILEWISE_INLINE void start(const Ring& ring, u32 k) const {
    if (is_mine_) Producer<left>::load_alone(params_, tile_, ring, k);
  }
  TILEWISE_INLINE void finish(const Ring&) const {}

 private:
  const HopperParams& params_;
  const Tile& tile_;
  const bool is_mine_;
};

TILEWISE_INLINE void produce_realigned(const HopperParams& params, Shared shared) {
  if constexpr (!spec.left_realigned) Producer<true>::prefetch_maps(params);
  if constexpr (!spec.right_realigned) Producer<false>::prefetch_maps(params);
  const Steps steps = Steps::of_block(params);
  const u32 lag = realigning_lag(params.stages);
  TileWalk walk(params, this_team(params));
  Ring starting{shared, params.stages};
  Ring finishing = starting;
  wait_for_barriers(params);
  wait_for_previous_kernel();

  Tile tile;
  for (bool more = walk.next(tile); more; more = spec.persistent && walk.next(tile)) {
    Loader<true> left(params, tile, steps.first * spec.tile_k);
    Loader<false> right(params, tile, steps.first * spec.tile_k);
#pragma unroll 1
    for (u32 step = 0; step < steps.count + lag; ++step) {
      if (step < steps.count) {
        starting.wait_until_empty();
        left.start(starting, (steps.first + step) * spec.tile_k);
        right.start(starting, (steps.first + step) * spec.tile_k);
        starting.advance();
      }
      commit_copies();
      if (step < lag) continue;
      wait_for_all_copies_but<most_realigning_lag>(lag);
      __syncwarp();
      left.finish(finishing);
      right.finish(finishing);
      publish_to_tma();
      __syncwarp();
      if (elect_one()) shared.stage_full(finishing.stage).arrive();
      finishing.advance();
    }
  }
}

}  // namespace tilewise::kernel
