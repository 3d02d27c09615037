// Merging results over the keys, always in the same order: a block's warps, then a cluster's
// blocks, and if there are several clusters, their parts in a second launch.
#pragma once

#include "attention/softmax.cuh"
#include "ptx/barrier.cuh"

namespace tilewise::kernel::attention {

/// An *item*, four elements of a row, over some of the keys.
struct Partial {
  float4 sums = {};
  float top = lowest_score;
  float total = 0;
};
static_assert(sizeof(Partial) == partial_bytes);

/// With one top for all, none waits for another.
template <int count>
TILEWISE_INLINE Partial merged(const Partial (&each)[count]) {
  Partial all;
#pragma unroll
  for (const Partial& one : each) all.top = fmaxf(all.top, one.top);
#pragma unroll
  for (const auto& [sums, top, total] : each) {
    const float weight = power_of_two(top - all.top);
    all.sums = {all.sums.x + weight * sums.x, all.sums.y + weight * sums.y,
                all.sums.z + weight * sums.z, all.sums.w + weight * sums.w};
    all.total += weight * total;
  }
  return all;
}

/// Of `count` partials, but no more than eight.
template <typename Function>
TILEWISE_INLINE Partial merged(u32 count, Function partial_at) {
  Partial each[8];
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    if (i < count) each[i] = partial_at(i);
  }
  return merged(each);
}

/// `item` counts through all of the result.
TILEWISE_INLINE void finish(const Params& params, u32 item, Partial all) {
  if (params.sinks != nullptr) {
    constexpr float log2_e = 1.44269504F;
    const u32 row = item / spec.row_items();
    const u32 head = row - params.heads.divide(row) * params.heads.value;
    const float sink = params.sinks_are_f32
                           ? static_cast<const float*>(params.sinks)[head]
                           : widen<spec.type>(static_cast<const u16*>(params.sinks)[head]);
    all = merged({all, Partial{{}, log2_e * sink, 1}});
  }
  const float scale = all.total == 0 ? 0 : __fdividef(1, all.total);
  static_cast<uint2*>(params.out)[item] = {
      pack<spec.type>({all.sums.x * scale, all.sums.y * scale}),
      pack<spec.type>({all.sums.z * scale, all.sums.w * scale})};
}

/// Each block of a cluster finishes a share of the items, which the others send to its inbox.
class Merger {
 public:
  TILEWISE_INLINE explicit Merger(const Block& block) : block_(block) {}

  TILEWISE_INLINE void open_inbox() const {
    if (size_ == 1) return;
    if (threadIdx.x == 0) {
      arrivals().init(1);
      publish_barriers();
      arrivals().arrive_expecting(own_items() * size_ * partial_bytes);
    }
    __syncwarp();
    cluster_arrive();
  }

  /// Each warp's rows must be in its ring.
  TILEWISE_INLINE void run() const {
    if (size_ == 1) {
#pragma unroll 1
      for (u32 item = threadIdx.x; item < items_; item += blockDim.x) deliver(item, of_warps(item));
      return;
    }
    cluster_wait();
    for (u32 item = threadIdx.x; item < items_; item += blockDim.x) send(item, of_warps(item));
    arrivals().wait_for_cluster(0);
    const auto* const inbox = reinterpret_cast<const Partial*>(shared_memory + inbox_offset());
    for (u32 i = threadIdx.x; i < own_items(); i += blockDim.x) {
      deliver(rank_ * share_ + i,
              merged(size_, [&](u32 rank) { return inbox[rank * share_ + i]; }));
    }
  }

 private:
  static TILEWISE_INLINE Barrier arrivals() { return {shared_address(0)}; }
  TILEWISE_INLINE u32 inbox_offset() const { return block_.ring_offset(block_.warps); }
  TILEWISE_INLINE u32 own_items() const {
    return min(share_, items_ - min(items_, rank_ * share_));
  }

  TILEWISE_INLINE Partial of_warps(u32 item) const {
    return merged(block_.warps, [&](u32 warp) -> Partial {
      const float* const row =
          reinterpret_cast<const float*>(shared_memory + block_.ring_offset(warp)) +
          item / spec.row_items() * spec.sums_pitch();
      return {reinterpret_cast<const float4*>(row)[item % spec.row_items()], row[spec.head_size],
              row[spec.head_size + 1]};
    });
  }

  TILEWISE_INLINE void send(u32 item, const Partial& partial) const {
    const u32 owner = item / share_;
    const u32 slot = rank_ * share_ + item - owner * share_;
    const u32 address = in_block(owner, shared_address(inbox_offset() + slot * partial_bytes));
    const Barrier theirs{in_block(owner, arrivals().address)};
    send_float4(address, theirs, partial.sums);
    send_float4(address + sizeof(float4), theirs, {partial.top, partial.total});
  }

  TILEWISE_INLINE void deliver(u32 item, const Partial& partial) const {
    const auto [token, head] = block_.query(item / spec.row_items());
    const u32 row = (block_.batch * params_.tokens + token) * params_.heads.value + head;
    const u32 in_all = row * spec.row_items() + item % spec.row_items();
    if (params_.parts == 1) return finish(params_, in_all, partial);
    static_cast<Partial*>(params_.workspace)[part_ * params_.items + in_all] = partial;
  }

  const Block& block_;
  const Params& params_ = block_.params;
  const u32 size_ = params_.cluster.value;
  const u32 part_ = params_.cluster.divide(blockIdx.x);
  const u32 rank_ = blockIdx.x - part_ * size_;
  const u32 items_ = block_.rows * spec.row_items();
  const u32 share_ = params_.cluster.divide(items_ + size_ - 1);
};

TILEWISE_INLINE void merge_parts(const Params& params) {
  wait_for_previous_kernel();
  admit_next_kernel();
  const u32 item = blockIdx.x * merging_threads + threadIdx.x;
  if (item >= params.items) return;
  const Partial* const first = static_cast<const Partial*>(params.workspace) + item;
  Partial all;
  for (u32 done = 0; done < params.parts; done += 8) {
    const auto part = [&](u32 i) { return first[(done + i) * params.items]; };
    all = merged({all, merged(params.parts - done, part)});
  }
  finish(params, item, all);
}

}  // namespace tilewise::kernel::attention
