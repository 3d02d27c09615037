// Rows of A that an index names. TMA can't fetch those, so one or two producer warps copy their
// lines into the ring, four at a time, swizzled as TMA would leave them.
#pragma once

#include "gemm/hopper/block.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

/// One warp's `share` of a tile's rows.
class GatheredRows {
 public:
  TILEWISE_INLINE GatheredRows(const HopperParams& params, const Tile& tile, u32 share)
      : params_(params),
        real_(tile.real_m),
        first_line_((share * warp_size + lane_index()) / line_units) {
    const u32 pitch = params.a.stride * element_bytes / unit_bytes;
    // The last real row stands in for the others, which costs less than a test before each copy.
    const u32 last = min(tile.m() + real_ - 1, params.m - 1);
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      starts_[pass] =
          row_of_a(params, min(tile.m() + pass * pass_lines + first_line_, last)) * pitch;
    }
  }

  /// Starts the copies for the step that begins at `k`.
  TILEWISE_INLINE void copy(u32 stage, u32 k) const {
    const u32 unit = lane_index() % line_units;
    k += unit * unit_bytes / element_bytes;
    const u64 first = reinterpret_cast<u64>(params_.a.data) + u64{k} * element_bytes;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int lines = pass * pass_lines;
      if (lines % padding_rows == 0 && lines >= real_) break;
      const u32 place =
          stage + first_line_ * line_bytes + (unit ^ (lines % 8 + first_line_)) * unit_bytes;
#pragma unroll
      for (int slab = 0; slab < spec.slabs(); ++slab) {
        copy_or_clear_unit_if(true, place + (slab * spec.m_extent() + lines) * line_bytes,
                              first + u64{starts_[pass]} * unit_bytes + slab * line_bytes,
                              k + slab * spec.slab_k() >= params_.k);
      }
    }
  }

 private:
  static constexpr int element_bytes = size_of(spec.input);
  static constexpr int line_units = line_bytes / unit_bytes;
  static constexpr int pass_lines = (spec.gather_warps() == 2 ? 2 : 1) * warp_size / line_units;
  static constexpr int passes = spec.m_extent() / pass_lines;

  const HopperParams& params_;
  const u32 real_;
  const u32 first_line_;
  u32 starts_[passes];  // of this lane's rows, in units
};

}  // namespace tilewise::kernel
