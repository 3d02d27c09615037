// A tile's results leave through shared memory. Each row lies there as far off 16 bytes as it does
// in D, so all but its two ends leave as whole units, however D is aligned.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/mma/crew.cuh"

namespace tilewise::kernel {

class Staging {
 public:
  TILEWISE_INLINE Staging(const MmaParams& params, const Tile& tile)
      : params_(params),
        tile_(tile),
        memory_(Crew::memory(params)),
        corner_(address_in(params.d, tile.batch, {tile.row, tile.column / fold})),
        rows_(min(params.m - tile.row, min(tile.real_m, shape.rows))),
        length_(min(params.n - tile.column / fold, spec.output_columns()) * output_size) {}

  /// Applies the epilogue to the warp's sums.
  TILEWISE_INLINE void fill(const Sums& sums) const {
    const Epilogue epilogue(params_, tile_);
    // Rows that are a multiple of 8 apart are off alike.
    const u32 row = Crew::row() + lane_index() / 4;
    unsigned char* const first = memory_ + row * shape.staging_pitch() + shift_of(row) +
                                 (Crew::column() / fold + lane_index() % 4 * 2) * output_size;
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 16; ++i) {
      const Strip strip(epilogue, sums[i], tile_.row + Crew::row() + i * 16,
                        tile_.column + Crew::column());
#pragma unroll
      for (int column = 0; column < shape.warp_columns; column += 8 * fold) {
#pragma unroll
        for (int lower = 0; lower < 2; ++lower) {
          put(first + (i * 16 + lower * 8) * shape.staging_pitch() + column / fold * output_size,
              strip.result(column, lower));
        }
      }
    }
  }

  TILEWISE_INLINE void send() const {
    send_units();
    if (spec.aligned_output || !params_.has_ragged_output) return;
    if constexpr (spec.output == DType::f32) {
      send_ends<u32>();
    } else {
      send_ends<u16>();
    }
  }

 private:
  static constexpr u32 fold = spec.gated() ? 2 : 1;

  static TILEWISE_INLINE void put(unsigned char* at, float2 cell) {
    if constexpr (spec.output == DType::f32) {
      reinterpret_cast<float*>(at)[0] = cell.x;
      reinterpret_cast<float*>(at)[1] = cell.y;
    } else if constexpr (spec.aligned_output) {
      *reinterpret_cast<u32*>(at) = pack<spec.output>(cell);
    } else {
      const u32 pair = pack<spec.output>(cell);
      reinterpret_cast<u16*>(at)[0] = pair;
      reinterpret_cast<u16*>(at)[1] = pair >> 16;
    }
  }

  /// Gives each row so many lanes. `offset_of(lane, shift)` says which bits of the row a lane
  /// moves, counted from the start of its first unit, or is negative for none.
  template <typename Bits, u32 lanes, typename Offset>
  TILEWISE_INLINE void move(Offset offset_of) const {
    constexpr u32 step = Crew::threads / lanes > 8 ? Crew::threads / lanes : 8;
#pragma unroll 1
    for (u32 first = 0; first < step; first += Crew::threads / lanes) {
      const u32 row = first + Crew::thread() / lanes;
      const u32 shift = shift_of(row);
      const int offset = offset_of(Crew::thread() % lanes, shift);
      const int rows_left = offset < 0 ? 0 : rows_ - row;
      const unsigned char* const from = memory_ + row * shape.staging_pitch() + offset;
      char* to = start_of(row) - shift + offset;
#pragma unroll
      for (int on = 0; on < shape.rows; on += step, to += step * params_.d.stride * output_size) {
        if (on < rows_left) {
          __stwb(reinterpret_cast<Bits*>(to),
                 *reinterpret_cast<const Bits*>(from + on * shape.staging_pitch()));
        }
      }
    }
  }

  TILEWISE_INLINE void send_units() const {
    move<uint4, shape.output_row_bytes / unit_bytes>([&](u32 lane, u32 shift) -> int {
      const u32 offset = (lane + (shift != 0 ? 1 : 0)) * unit_bytes;
      return offset + unit_bytes <= shift + length_ ? static_cast<int>(offset) : -1;
    });
  }

  /// A lane takes one element of a row's first unit, or of its last.
  template <typename Bits>
  TILEWISE_INLINE void send_ends() const {
    constexpr u32 elements = unit_bytes / output_size;
    move<Bits, 2 * elements>([&](u32 lane, u32 shift) -> int {
      const bool is_last = lane >= elements;
      const u32 end = shift + length_;
      const u32 offset =
          (is_last ? end / unit_bytes * unit_bytes : 0) + lane % elements * output_size;
      const bool is_cut = is_last ? end >= unit_bytes || shift == 0 : shift != 0;
      return is_cut && offset >= shift && offset < end ? static_cast<int>(offset) : -1;
    });
  }

  TILEWISE_INLINE char* start_of(u32 row) const {
    return corner_ + row * params_.d.stride * output_size;
  }
  TILEWISE_INLINE u32 shift_of(u32 row) const {
    return spec.aligned_output ? 0 : reinterpret_cast<u64>(start_of(row)) % unit_bytes;
  }

  const MmaParams& params_;
  const Tile& tile_;
  unsigned char* const memory_;
  char* const corner_;
  const u32 rows_;
  const u32 length_;  // of each, in bytes
};

}  // namespace tilewise::kernel
