// What the roles of a thread block share: its place in the cluster, and its shared memory.
//
// Along x, a cluster is a team: blocks that take neighbouring tiles, and load what they have in
// common only once. Along z, it holds a team for each split of those tiles' k.
//
// Shared memory holds the barriers, the ring of stages, their side buffers, and scratch space.
#pragma once

#include "gemm/tiles.cuh"
#include "ptx/barrier.cuh"

namespace tilewise::kernel {

// The hardware's named barriers. Each consumer has one of its own, from the last on.
constexpr u32 start_barrier = 1;
constexpr u32 all_consumers_barrier = 2;
constexpr u32 first_consumer_barrier = 3;

constexpr int tile_warps = spec.consumers_per_tile() * 4;

extern __shared__ __align__(1024) unsigned char shared_memory[];

template <typename T>
TILEWISE_INLINE T& shared_at(u32 offset) {
  return *reinterpret_cast<T*>(shared_memory + offset);
}

/// Addresses in the block's shared memory.
struct Shared {
  u32 base = held_uniform(static_cast<u32>(__cvta_generic_to_shared(shared_memory)));

  TILEWISE_INLINE u32 at(u32 offset) const { return base + offset; }
  TILEWISE_INLINE Barrier barrier(u32 index) const { return {base + index * 8}; }

  TILEWISE_INLINE Barrier stage_full(u32 stage) const { return barrier(stage); }
  TILEWISE_INLINE Barrier stage_empty(u32 stage) const { return barrier(max_stages + stage); }
  TILEWISE_INLINE Barrier turn_of(u32 consumer) const { return barrier(2 * max_stages + consumer); }
  TILEWISE_INLINE Barrier rings_drained() const { return barrier(2 * max_stages + 2); }
  TILEWISE_INLINE Barrier factors_ready() const { return barrier(2 * max_stages + 3); }
  TILEWISE_INLINE Barrier sums_arrived(u32 warp) const {
    return barrier(2 * max_stages + 4 + warp);
  }
};

TILEWISE_INLINE u32 place_in_team(const HopperParams& params) {
  return blockIdx.x & (params.team_size - 1);
}

TILEWISE_INLINE Team this_team(const HopperParams& params) {
  const u32 place = place_in_team(params);
  const u32 rows = 1 << params.team_rows_log2;
  return {.index = blockIdx.x >> params.team_size_log2,
          .count = gridDim.x >> params.team_size_log2,
          .row = place & (rows - 1),
          .rows = rows,
          .column = place >> params.team_rows_log2,
          .columns = params.team_size >> params.team_rows_log2};
}

TILEWISE_INLINE u32 split_index() { return blockIdx.z % spec.split_k; }

TILEWISE_INLINE u32 part_index(const Params& params) {
  return blockIdx.z - params.parts.count.divide(blockIdx.z) * params.parts.count.value;
}

TILEWISE_INLINE u32 first_rank_of_team(const HopperParams& params) {
  return split_index() * params.team_size;
}

/// Every warp calls this once, after its own preparations and before it first uses a barrier.
TILEWISE_INLINE void wait_for_barriers(const HopperParams& params) {
  sync_threads(start_barrier, spec.threads());
  if (spec.split_k > 1 || params.team_size > 1) cluster_arrive();
  if (params.team_size > 1) cluster_wait();
}

/// Every warp calls this once, later. Splits first touch each other's memory in the reduction, so
/// the first loads need not wait for them to start.
TILEWISE_INLINE void wait_for_splits(const HopperParams& params) {
  if (spec.split_k > 1 && params.team_size == 1) cluster_wait();
}

/// The stages' worth of k that this block multiplies for each of its tiles.
struct Steps {
  u32 first;
  u32 count;

  static TILEWISE_INLINE Steps of_block(const HopperParams& params) {
    const u32 split = spec.parted ? part_index(params) : split_index();
    return {params.splits.first(split), params.splits.count(split)};
  }

  /// A group along k has its own count. An empty one takes a step of zeros.
  TILEWISE_INLINE u32 count_for(const Tile& tile) const {
    if constexpr (spec.grouping != Grouping::along_k) return count;
    return max((tile.depths.count + spec.tile_k - 1) / spec.tile_k, 1U);
  }
};

/// A role's position in the ring of stages.
struct Ring {
  Shared shared;
  u32 stages;
  u32 stage = 0;
  u32 parity = 0;

  TILEWISE_INLINE void advance() {
    if (++stage == stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  TILEWISE_INLINE void skip(u32 steps) {
    const u32 laps = (stage + steps) / stages;
    stage += steps - laps * stages;
    parity ^= laps % 2;
  }

  TILEWISE_INLINE void wait_until_full() const { shared.stage_full(stage).wait(parity); }
  TILEWISE_INLINE void wait_until_empty() const { shared.stage_empty(stage).wait(parity ^ 1); }

  TILEWISE_INLINE u32 left() const { return shared.at(barrier_bytes + stage * spec.stage_bytes()); }
  TILEWISE_INLINE u32 right() const { return left() + spec.slabs() * spec.left_slab_bytes(); }
  TILEWISE_INLINE u32 side_offset(const HopperParams& params) const {
    return params.side_offset + stage * spec.stage_side_bytes();
  }
};

}  // namespace tilewise::kernel
