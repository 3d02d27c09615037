// Finding a sequence's keys and values in the cache, and copying them into a warp's ring.
#pragma once

#include "attention/block.cuh"
#include "ptx/copy.cuh"

namespace tilewise::kernel::attention {

/// `copy_or_clear_unit_if` with one of L2's policies. Until CUDA 13.4, ptxas makes an illegal
/// instruction of this if `address` has a term that it knows to be the same in all lanes.
TILEWISE_INLINE void copy_or_clear_unit(u32 address, const void* source, bool clear, u64 policy) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %2, 0;"
      "cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, p, %3; }" ::"r"(address),
      "l"(source), "r"(static_cast<u32>(clear)), "l"(policy)
      : "memory");
}

/// A value that all lanes share, by a way that the compiler can't follow.
TILEWISE_INLINE u32 opaque(u32 value) {
  return __shfl_xor_sync(all_lanes, value + lane_index(), 1) - (lane_index() ^ 1);
}

/// One key head of one sequence.
class CachedHead {
 public:
  static constexpr u32 nowhere = ~u32{0};

  TILEWISE_INLINE explicit CachedHead(const Block& block)
      : cache_(block.params.cache),
        batch_(block.batch),
        start_(block.batch * cache_.batch_stride + block.kv_head * cache_.head_stride) {}

  TILEWISE_INLINE u32 page_of(int position, int end) const {
    if (position >= end) return nowhere;
    const volatile int* const pages = cache_.pages;
    return pages == nullptr
               ? 0
               : pages[batch_ * cache_.pages_stride + cache_.page_size.divide(position)];
  }

  /// In units. A page that doesn't exist reads as zeros, and is never written.
  TILEWISE_INLINE u32 place_of(int position, u32 page) const {
    const u32 within = position - cache_.page_size.divide(position) * cache_.page_size.value;
    return page < cache_.page_count ? page * cache_.page_units + within * cache_.token_units
                                    : nowhere;
  }

  TILEWISE_INLINE uint4* units(bool of_values) const {
    return reinterpret_cast<uint4*>(static_cast<u16*>(of_values ? cache_.values : cache_.keys) +
                                    start_);
  }

  TILEWISE_INLINE u64 policy() const { return static_cast<u64>(cache_.policy); }

 private:
  const Cache& cache_;
  const u32 batch_;
  const i64 start_;
};

/// A warp's steps. They are dealt to all warps of all splits in turn, so any length spreads evenly.
/// Each half of the warp has a lane for each key.
class Steps {
 public:
  TILEWISE_INLINE Steps(const Block& block, const Span& span)
      : first_(span.first_key + (blockIdx.x * block.warps + block.warp) * step_keys),
        end_(span.length) {}

  TILEWISE_INLINE bool is_real() const { return first_ < end_; }
  TILEWISE_INLINE int key() const { return first_ + lane_index() % step_keys; }
  TILEWISE_INLINE int end() const { return end_; }
  TILEWISE_INLINE void advance() { first_ += gridDim.x * blockDim.x / warp_size * step_keys; }

 private:
  int first_;
  const int end_;
};

class Loader {
 public:
  TILEWISE_INLINE Loader(const Block& block, const Span& span)
      : head_(block), steps_(block, span) {}

  /// Asks L2 for the next step.
  TILEWISE_INLINE void prefetch() {
    const u32 place = head_.place_of(steps_.key(), page_);
#pragma unroll
    for (int unit = 0; unit < line_units; unit += line_bytes / unit_bytes) {
      if (place != CachedHead::nowhere)
        prefetch_line(head_.units(lane_index() >= step_keys) + place + unit);
    }
    advance();
  }

  /// Starts to copy it. That counts as a group of copies even if the steps have run out.
  TILEWISE_INLINE void start(u32 stage) {
    if (steps_.is_real()) {
      const u32 own = head_.place_of(steps_.key(), page_);
      const u32 unit = lane_index() % line_units;
      stage = opaque(stage);
#pragma unroll
      for (u32 first = 0; first < step_keys; first += warp_lines) {
        const u32 line = first + lane_index() / line_units;
        const u32 place = __shfl_sync(all_lanes, own, line);
        const bool clears = place == CachedHead::nowhere;
#pragma unroll
        for (int of_values = 0; of_values < 2; ++of_values) {
          const uint4* const source = head_.units(of_values) + (clears ? 0 : place + unit);
          copy_or_clear_unit(stage + of_values * values_offset + swizzled(line, unit), source,
                             clears, head_.policy());
        }
      }
      advance();
    }
    commit_copies();
  }

 private:
  /// The page is asked for a step before it is needed.
  TILEWISE_INLINE void advance() {
    steps_.advance();
    page_ = head_.page_of(steps_.key(), steps_.end());
  }

  const CachedHead head_;
  Steps steps_;
  u32 page_ = head_.page_of(steps_.key(), steps_.end());
};

}  // namespace tilewise::kernel::attention
