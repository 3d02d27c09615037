// Rows of A that an index names. TMA can't fetch those, so A's producer warp copies their lines
// into the ring itself, four at a time, swizzled as TMA would leave them.
#pragma once

#include "gemm/hopper/block.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel {

class GatheredRows {
 public:
  TILEWISE_INLINE GatheredRows(const HopperParams& params, const Tile& tile)
      : params_(params), real_(tile.real_m) {
    const u32 pitch = params.a.stride * element_bytes / unit_bytes;
#pragma unroll
    for (int i = 0; i < batches; ++i) {
      const u32 row = i * warp_size + lane_index();
      starts_[i] = row < real_ ? row_of_a(params, tile.m() + row) * pitch : 0;
    }
  }

  /// Starts the copies for the step that begins at `k`.
  TILEWISE_INLINE void copy(u32 stage, u32 k) const {
    const u32 unit = lane_index() % line_units;
    const u32 own_line = lane_index() / line_units;
    k += unit * unit_bytes / element_bytes;
    const u64 first = reinterpret_cast<u64>(params_.a.data) + u64{k} * element_bytes;
#pragma unroll
    for (int line = 0; line < spec.m_extent(); line += pass_lines) {
      if (line % warp_size == 0 && line >= real_) break;
      const u32 start = __shfl_sync(all_lanes, starts_[line / warp_size], line + own_line);
      const u32 place = stage + own_line * line_bytes + (unit ^ (line % 8 + own_line)) * unit_bytes;
#pragma unroll
      for (int slab = 0; slab < spec.slabs(); ++slab) {
        copy_or_clear_unit_if(line + own_line < real_,
                              place + (slab * spec.m_extent() + line) * line_bytes,
                              first + u64{start} * unit_bytes + slab * line_bytes,
                              k + slab * spec.slab_k() >= params_.k);
      }
    }
  }

 private:
  static constexpr int element_bytes = size_of(spec.input);
  static constexpr int line_units = line_bytes / unit_bytes;
  static constexpr int pass_lines = warp_size / line_units;
  static constexpr int batches = (spec.m_extent() + warp_size - 1) / warp_size;

  const HopperParams& params_;
  const u32 real_;
  u32 starts_[batches];  // of a row in each 32, in units
};

}  // namespace tilewise::kernel
