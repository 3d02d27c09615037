// A packed weight as the left operand. In a stage its strips lie one after another, each with all
// of its slabs, and their scales likewise at the start of the side buffer.
#pragma once

#include "gemm/hopper/block.cuh"
#include "gemm/unpack.cuh"

namespace tilewise::kernel {

/// One slab of a warp's 16 rows.
class PackedRows {
 public:
  /// `row` is where they start in the tile. If this holds the slab before, it may keep its scales.
  TILEWISE_INLINE void load(const HopperParams& params, const Ring& ring, int slab, u32 row,
                            bool follows = false) {
    const int depth = slab * packed.slab_k();
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const u32 strip = row / strip_columns + lower;
      strips_[lower].load_codes(ring.left() + (strip * spec.slabs() + slab) * packed.slab_bytes());
      if (follows && depth % packed.line_k() != 0) continue;
      const u32 line = strip * spec.scale_lines() + depth / packed.line_k();
      strips_[lower].load_scales(ring.shared.at(ring.side_offset(params)) +
                                 line * packed.line_bytes());
    }
  }

  /// What a wgmma takes for the `part`th 32 bytes of k.
  template <int part>
  TILEWISE_INLINE void unpack(u32 (&cells)[4]) const {
    static_for<4>([&](auto i) {
      cells[i.value] = strips_[i.value % 2].template cell<2 * part + i.value / 2>();
    });
  }

  /// With FP8 inputs, for the sums of the group at this depth in the slab.
  TILEWISE_INLINE float2 factors_at(int depth) const {
    const int index = depth / packed.register_k();
    return {strips_[0].factor_of(index), strips_[1].factor_of(index)};
  }

 private:
  PackedSlab strips_[2];
};

}  // namespace tilewise::kernel
