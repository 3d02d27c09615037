// Where a thread is, and how it keeps step with its warp, block, cluster and stream.
#pragma once

#include "gemm/params.cuh"

#define TILEWISE_INLINE __device__ __forceinline__

namespace tilewise::kernel {

constexpr u32 all_lanes = 0xffffffff;

template <int index>
struct Index {
  static constexpr int value = index;
};

/// Calls body(Index<0>), body(Index<1>), ..., for loops whose counter must be a constant.
template <int count, int first = 0, typename Body>
TILEWISE_INLINE void static_for(Body&& body) {
  if constexpr (first < count) {
    body(Index<first>{});
    static_for<count, first + 1>(body);
  }
}

TILEWISE_INLINE u32 lane_index() { return threadIdx.x % 32; }

/// Passes a value that is the same in all lanes through a shuffle. The compiler then knows that it
/// is uniform, and must keep it. Otherwise it reads special registers again at each use, which
/// takes tens of cycles, often on the critical path.
TILEWISE_INLINE u32 held_uniform(u32 value) { return __shfl_sync(all_lanes, value, 0); }

/// The same value, but the compiler can't tell that it is.
TILEWISE_INLINE u32 hidden(u32 value) { return __shfl_sync(all_lanes, value, lane_index()); }

TILEWISE_INLINE u32 warp_index() { return held_uniform(threadIdx.x / 32); }

/// Waits until the kernels before this one in the stream have ended and their writes are visible.
TILEWISE_INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start its prologue. It still waits for this one before touching memory.
TILEWISE_INLINE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TILEWISE_INLINE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// For the few lines that the L1 left beside the shared memory can hold.
TILEWISE_INLINE void prefetch_nearby(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

#if __CUDA_ARCH__ >= 900

/// True in one lane of the warp, and always the same one.
TILEWISE_INLINE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// The warps may meet from different places in the code.
TILEWISE_INLINE void sync_threads(u32 barrier, u32 threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

TILEWISE_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;"); }
TILEWISE_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <int registers>
TILEWISE_INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}

template <int registers>
TILEWISE_INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

#endif

}  // namespace tilewise::kernel
