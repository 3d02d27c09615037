// A thread's place among the warps that work on its tile.
#pragma once

#include "gemm/mma/shape.cuh"
#include "ptx/thread.cuh"

namespace tilewise::kernel {

constexpr MmaShape shape(spec);

using Sums = float[shape.warp_rows / 16][shape.warp_columns / 2];

extern __shared__ __align__(128) unsigned char shared_memory[];

struct Crew {
  static constexpr int threads = shape.crew_threads();

  static TILEWISE_INLINE u32 index() { return shape.crews == 1 ? 0 : threadIdx.x / threads; }
  static TILEWISE_INLINE u32 thread() { return threadIdx.x % threads; }

  // What this thread's warp multiplies.
  static TILEWISE_INLINE u32 slice() { return warp() / (warps_down * warps_across); }
  static TILEWISE_INLINE u32 row() { return warp() / warps_across % warps_down * shape.warp_rows; }
  static TILEWISE_INLINE u32 column() { return warp() % warps_across * shape.warp_columns; }

  static TILEWISE_INLINE unsigned char* memory(const MmaParams& params) {
    return shared_memory + index() * params.crew_bytes;
  }

  static TILEWISE_INLINE void sync() { shape.warps == 1 ? __syncwarp() : __syncthreads(); }

 private:
  static constexpr int warps_down = shape.rows / shape.warp_rows;
  static constexpr int warps_across = shape.columns / shape.warp_columns;

  static TILEWISE_INLINE u32 warp() { return thread() / warp_size; }
};

}  // namespace tilewise::kernel
