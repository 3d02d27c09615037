// The mma.sync GEMM, for sm_80 and later. It has no roles, barriers or descriptors to set up. Where
// `spec.realigns()`, it learns at run time which of A, B and D are unaligned.
//
// The includer defines `constexpr Spec spec`.
#pragma once

#include "gemm/mma/mainloop.cuh"
#include "gemm/mma/store.cuh"
#include "gemm/parts.cuh"

namespace tilewise::kernel {

/// Leaves the total in the first slice's warps. The ring must be free.
TILEWISE_INLINE void add_slices(Sums& sums, const MmaParams& params) {
  constexpr int slice_threads = Crew::threads / shape.slices;
  constexpr int count = shape.accumulators();
  float* const others = reinterpret_cast<float*>(Crew::memory(params) + shape.staging_bytes()) +
                        Crew::thread() % slice_threads;
  const auto kept = [&](u32 slice, int i) -> float& {
    return others[((slice - 1) * count + i) * slice_threads];
  };
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (Crew::slice() != 0) kept(Crew::slice(), i) = sums[0][i];
  }
  Crew::sync();
  if (Crew::slice() != 0) return;
#pragma unroll
  for (int slice = 1; slice < shape.slices; ++slice) {
#pragma unroll
    for (int i = 0; i < count; ++i) sums[0][i] += kept(slice, i);
  }
}

TILEWISE_INLINE void gemm(const MmaParams& params) {
  const u32 part = blockIdx.y;
  const u32 crew = blockIdx.x * shape.crews + Crew::index();
  TileWalk walk(params, {crew, gridDim.x * shape.crews, 0, 1, 0, 1});
  if constexpr (spec.grouping != Grouping::none) wait_for_previous_kernel();

  for (Tile tile; walk.next(tile); Crew::sync()) {
    Epilogue::prefetch(params, tile, Crew::thread(), Crew::threads, /*into_l1=*/false);
    Sums sums;
    TileChains::Storage chains;
    Mainloop(params, tile, part, chains).run(sums);
    Crew::sync();
    if constexpr (shape.slices > 1) add_slices(sums, params);

    const bool has_total = Crew::slice() == 0;
    if (params.parts.count.value == 1) {
      const Staging staging(params, tile);
      if (has_total) staging.fill(sums);
      Crew::sync();
      staging.send();
    } else if (has_total) {
#pragma unroll
      for (int i = 0; i < shape.warp_rows / 16; ++i) {
        store_part<shape.warp_columns>(params, part, tile.batch, sums[i],
                                       tile.row + Crew::row() + i * 16,
                                       tile.column + Crew::column());
      }
    }
  }
}

}  // namespace tilewise::kernel
