// A packed B's way through the ring. In a stage its strips lie one after another, each with all of
// its slabs, and then their scales likewise.
#pragma once

#include "gemm/mma/crew.cuh"
#include "gemm/tiles.cuh"
#include "gemm/unpack.cuh"

namespace tilewise::kernel {

class PackedOperand {
 public:
  /// `k` is where the first step begins.
  TILEWISE_INLINE PackedOperand(const MmaParams& params, const Tile& tile, u32 k)
      : params_(params), tile_(tile), k_(k) {}

  TILEWISE_INLINE void copy(u32 stage) const {
    copy_strips<step_bytes>(stage + codes_start, params_.b.data, packed.strip_bytes(params_.k),
                            k_ / packed.slab_k() * i64{packed.slab_bytes()});
    copy_strips<step_scale_bytes>(stage + scales_start, params_.group_scales,
                                  packed.strip_scale_bytes(params_.k),
                                  k_ / packed.line_k() * i64{packed.line_bytes()});
  }

  TILEWISE_INLINE void advance() { k_ += spec.tile_k; }

  /// As `Operand::read`. A slice is whole slabs.
  template <int depth>
  static TILEWISE_INLINE void read(u32 (&cells)[4], u32 stage, int sixteen) {
    const u32 slab = Crew::slice() * shape.slice_bytes() / line_bytes + depth / 4;
    const u32 line = slab * packed.slab_k() / packed.line_k();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 strip = Crew::column() / strip_columns + sixteen * 2 + half;
      PackedSlab codes;
      codes.load_codes(stage + codes_start + strip * step_bytes + slab * packed.slab_bytes());
      codes.load_scales(stage + scales_start + strip * step_scale_bytes +
                        line * packed.line_bytes());
      cells[2 * half] = codes.cell<depth % 4 * 2>();
      cells[2 * half + 1] = codes.cell<depth % 4 * 2 + 1>();
    }
  }

 private:
  static constexpr int strips = shape.columns / strip_columns;
  // Of a strip. A kernel whose B isn't packed may have less than a slab.
  static constexpr int step_bytes = packed.strip_bytes(spec.tile_k);
  static constexpr int step_scale_bytes = packed.strip_scale_bytes(spec.tile_k);
  static constexpr int codes_start = shape.rows * shape.depth_bytes;
  static constexpr int scales_start = codes_start + strips * step_bytes;

  /// So many bytes of each strip, from `first`. Past its end they are zeros.
  template <int bytes>
  TILEWISE_INLINE void copy_strips(u32 address, const void* data, i64 pitch, i64 first) const {
    constexpr u32 strip_units = bytes / unit_bytes;
    const u32 all_strips = (params_.n * (spec.gated() ? 2 : 1) + strip_columns - 1) / strip_columns;
    const u64 matrix = reinterpret_cast<u64>(data) + i64{tile_.weights} * all_strips * pitch;
#pragma unroll
    for (u32 start = 0; start < strips * strip_units; start += Crew::threads) {
      const u32 unit = start + Crew::thread();
      const u32 column = tile_.column + unit / strip_units * strip_columns;
      const i64 along = first + unit % strip_units * unit_bytes;
      const bool wanted = unit < strips * strip_units && column / strip_columns < all_strips;
      copy_or_clear_unit_if(wanted, address + unit * unit_bytes,
                            matrix + column_of_b(params_, column) / strip_columns * pitch + along,
                            along >= pitch);
    }
  }

  const MmaParams& params_;
  const Tile& tile_;
  u32 k_;  // of the next step
};

}  // namespace tilewise::kernel
