// The tensor memory accelerator: boxes of a tensor, copied between global and shared memory.
#pragma once

#include "ptx/barrier.cuh"

namespace tilewise::kernel {

/// A box's corner in a tensor of three dimensions, contiguous one first.
struct Corner {
  u32 inner;
  u32 outer;
  u32 batch;

  /// For a map whose second axis is one box of `lines` long, and whose third moves that along by
  /// lines. The box gets zeros, and after them the lines from `first` up to `end`.
  static TILEWISE_INLINE Corner ending_at(u32 end, u32 inner, u32 first, u32 lines) {
    return {inner, min(end - min(first, end), lines) - lines, first};
  }
};

/// The same in five dimensions, of which a box spans the second and third whole.
struct InterleavedCorner : Corner {};

TILEWISE_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

#define TILEWISE_TMA_LOAD(dimensions, modifiers, operands)                                   \
  asm volatile("cp.async.bulk.tensor." dimensions                                            \
               ".shared::cluster.global.mbarrier::complete_tx::bytes" modifiers              \
               ".L2::cache_hint [%0], " operands ::"r"(address),                             \
               "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(barrier.address), \
               "l"(policy), "h"(blocks)                                                      \
               : "memory")

/// Loads a box into this block or, with `multicast`, into each block whose bit is set.
template <bool multicast>
TILEWISE_INLINE void load_box(u32 address, const TensorMap& map, Corner at, Barrier barrier,
                              u64 policy, u16 blocks) {
  if constexpr (!multicast) {
    TILEWISE_TMA_LOAD("3d", "", "[%1, {%2, %3, %4}], [%5], %6;");
  } else {
    TILEWISE_TMA_LOAD("3d", ".multicast::cluster", "[%1, {%2, %3, %4}], [%5], %7, %6;");
  }
}

template <bool multicast>
TILEWISE_INLINE void load_box(u32 address, const TensorMap& map, InterleavedCorner at,
                              Barrier barrier, u64 policy, u16 blocks) {
  if constexpr (!multicast) {
    TILEWISE_TMA_LOAD("5d", "", "[%1, {%2, 0, 0, %3, %4}], [%5], %6;");
  } else {
    TILEWISE_TMA_LOAD("5d", ".multicast::cluster", "[%1, {%2, 0, 0, %3, %4}], [%5], %7, %6;");
  }
}

#undef TILEWISE_TMA_LOAD

/// Both are multiples of 16.
TILEWISE_INLINE void prefetch_bytes(const void* address, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

/// Makes this thread's shared-memory stores visible to TMA and the tensor cores.
TILEWISE_INLINE void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Starts to store a box. What lies outside the tensor is left out.
TILEWISE_INLINE void store_box(const TensorMap& map, Corner at, u32 address) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
      "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(address)
      : "memory");
}

/// The same for only `count` lines from `first`. The map's second axis is so long that it ends just
/// after those. Its third moves them to their place, and its fourth takes that length off again, as
/// addresses wrap round.
TILEWISE_INLINE void store_lines(const TensorMap& map, u32 inner, u32 first, u32 count,
                                 u32 address) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(
          &map),
      "r"(inner), "r"(far_line - count), "r"(first + count), "n"(far_line), "r"(address)
      : "memory");
}

TILEWISE_INLINE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until all but the latest `pending` committed stores have read their shared memory.
template <int pending>
TILEWISE_INLINE void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

}  // namespace tilewise::kernel
