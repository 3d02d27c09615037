// A stable sort of the pairs by expert. A pair whose expert isn't here gets no row.
#pragma once

#include "gemm/spec.cuh"
#include "moe/params.cuh"
#include "ptx/thread.cuh"

namespace tilewise::kernel::moe {

/// `params.experts` if it isn't here, or is past the last pair. It has no branches, so that several
/// calls' loads go together.
TILEWISE_INLINE u32 expert_of(const SortParams& params, u32 pair) {
  const u32 is_wide = params.ids_are_64_bit;
  const u32* const words =
      static_cast<const u32*>(params.ids) + (min(pair, params.pairs - 1) << is_wide);
  const u32 index = words[0] - params.first_expert;
  const bool is_known =
      (pair < params.pairs) & (words[is_wide] * is_wide == 0) & (index < params.known_ids);
  const u32 mapped = params.expert_map ? params.expert_map[is_known ? index : 0] : index;
  return is_known ? min(mapped, params.experts) : params.experts;
}

TILEWISE_INLINE void place(const SortParams& params, u32 pair, u32 expert, int row) {
  const bool is_here = expert < params.experts;
  params.rows[pair] = is_here ? row : -1;
  if (is_here) params.tokens[row] = params.top_k.divide(pair);
}

/// A key is an expert and then a pair. A pair's row is the count of keys below its own, and an
/// expert's end is that below the next expert's first. So every block reads all the ids, in one
/// trip, and each team of lanes makes one count.
TILEWISE_INLINE void sort_few(const SortParams& params) {
  constexpr u32 loads = few_pairs / few_threads;
  __shared__ alignas(16) u32 keys[few_pairs];
  const u32 team = 1 << params.team_bits;
  const u32 question = (blockIdx.x * few_threads + threadIdx.x) >> params.team_bits;
  const u32 member = threadIdx.x & (team - 1);
  if (params.expert_map && threadIdx.x * warp_size < params.known_ids)
    prefetch_line(params.expert_map + threadIdx.x * warp_size);
  wait_for_previous_kernel();

  u32 experts[loads];
#pragma unroll
  for (u32 i = 0; i < loads; ++i) experts[i] = expert_of(params, i * few_threads + threadIdx.x);
#pragma unroll
  for (u32 i = 0; i < loads; ++i) {
    const u32 pair = i * few_threads + threadIdx.x;
    keys[pair] = experts[i] * few_pairs + pair;
  }
  __syncthreads();

  const bool is_pair = question < params.pairs;
  const u32 key = is_pair ? keys[question] : (question - params.pairs + 1) * few_pairs;
  u32 below = 0;
#pragma unroll 1
  for (u32 first = 0; first < params.pairs; first += 16 * team) {
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      const uint4 four = reinterpret_cast<const uint4*>(keys + first)[i * team + member];
      // Comparisons would compile to one long chain.
      const auto is_below = [&](u32 other) { return (other - key) >> 31; };
      below += (is_below(four.x) + is_below(four.y)) + (is_below(four.z) + is_below(four.w));
    }
  }
#pragma unroll 1
  for (u32 distance = 1; distance < team; distance *= 2)
    below += __shfl_xor_sync(all_lanes, below, distance);
  if (member != 0) return;
  if (is_pair) {
    place(params, question, key / few_pairs, below);
  } else if (question - params.pairs < params.experts) {
    params.ends[question - params.pairs] = below;
  }
}

// Many pairs are cut into chunks, one for each block of the two kernels below. In both, a thread
// stands for the expert of its index too.

TILEWISE_INLINE void count_chunk(const SortParams& params) {
  __shared__ u32 counts[most_experts];
  counts[threadIdx.x] = 0;
  __syncthreads();
  wait_for_previous_kernel();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < params.chunk_pairs; i += chunk_threads) {
    const u32 expert = expert_of(params, blockIdx.x * params.chunk_pairs + i);
    if (expert < params.experts) atomicAdd(counts + expert, 1);
  }
  __syncthreads();
  if (threadIdx.x < params.experts)
    params.chunk_counts[blockIdx.x * params.experts + threadIdx.x] = counts[threadIdx.x];
}

/// Of the values of this thread and all before it in the block.
TILEWISE_INLINE u32 running_block_sum(u32 value) {
  __shared__ u32 of_warps[chunk_threads / warp_size];
#pragma unroll
  for (u32 distance = 1; distance < warp_size; distance *= 2) {
    const u32 before = __shfl_up_sync(all_lanes, value, distance);
    if (lane_index() >= distance) value += before;
  }
  const u32 warp = threadIdx.x / warp_size;
  if (lane_index() == warp_size - 1) of_warps[warp] = value;
  __syncthreads();
  return value + __reduce_add_sync(all_lanes, lane_index() < warp ? of_warps[lane_index()] : 0);
}

/// Sets each expert's first row in this chunk. The first block writes the ends.
TILEWISE_INLINE void find_first_rows(const SortParams& params, u32* first_rows) {
  __shared__ u32 totals[most_experts];
  totals[threadIdx.x] = first_rows[threadIdx.x] = 0;
  const u32 slices = chunk_threads / params.experts;
  const u32 slice = threadIdx.x / params.experts;
  const u32 expert = threadIdx.x % params.experts;
  __syncthreads();
  wait_for_previous_kernel();

  if (slice < min(slices, gridDim.x)) {
    u32 total = 0;
    u32 earlier = 0;
#pragma unroll 8
    for (u32 chunk = slice; chunk < gridDim.x; chunk += slices) {
      const u32 count = params.chunk_counts[chunk * params.experts + expert];
      total += count;
      earlier += chunk < blockIdx.x ? count : 0;
    }
    atomicAdd(totals + expert, total);
    atomicAdd(first_rows + expert, earlier);
  }
  __syncthreads();
  const u32 end = running_block_sum(totals[threadIdx.x]);
  first_rows[threadIdx.x] += end - totals[threadIdx.x];
  if (blockIdx.x == 0 && threadIdx.x < params.experts) params.ends[threadIdx.x] = end;
}

/// How many pairs of each expert each warp has. A word holds four warps'.
class WarpCounts {
 public:
  TILEWISE_INLINE void clear(u32 expert) {
#pragma unroll
    for (auto& words : words_) words[expert] = 0;
  }

  TILEWISE_INLINE void set(u32 expert, u32 warp, u32 count) {
    reinterpret_cast<unsigned char*>(&words_[warp / 4][expert])[warp % 4] = count;
  }

  TILEWISE_INLINE u32 before(u32 expert, int warp) const {
    u32 sum = 0;
#pragma unroll
    for (int word = 0; word < warps / 4; ++word) {
      const u32 ones = __funnelshift_lc(0x01010101, 0, 8 * max(warp - 4 * word, 0));
      sum = __dp4a(words_[word][expert], ones, sum);
    }
    return sum;
  }

  static constexpr int warps = chunk_threads / warp_size;

 private:
  u32 words_[warps / 4][most_experts];
};

TILEWISE_INLINE void place_chunk(const SortParams& params) {
  __shared__ u32 next_rows[most_experts];
  __shared__ WarpCounts counts;
  const u32 warp = threadIdx.x / warp_size;
  find_first_rows(params, next_rows);
#pragma unroll 1
  for (u32 i = threadIdx.x; i < params.chunk_pairs; i += chunk_threads) {
    const u32 pair = blockIdx.x * params.chunk_pairs + i;
    const u32 expert = expert_of(params, pair);
    const bool is_here = expert < params.experts;
    counts.clear(threadIdx.x);
    __syncthreads();
    const u32 peers = __match_any_sync(all_lanes, expert);
    const u32 rank = __popc(peers & ((1U << lane_index()) - 1));
    if (is_here && rank == 0) counts.set(expert, warp, __popc(peers));
    __syncthreads();
    const u32 row = is_here ? next_rows[expert] + counts.before(expert, warp) + rank : 0;
    if (pair < params.pairs) place(params, pair, expert, row);
    __syncthreads();
    next_rows[threadIdx.x] += counts.before(threadIdx.x, WarpCounts::warps);
  }
}

}  // namespace tilewise::kernel::moe
