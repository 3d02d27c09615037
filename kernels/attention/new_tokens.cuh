// The new tokens' queries, keys and values: their norms, their rotation, and their way into shared
// memory and the cache. A vector has a lane for each unit.
#pragma once

#include "attention/cache.cuh"

namespace tilewise::kernel::attention {

using Values = Eight<spec.type>;

/// What no token fills must be finite.
TILEWISE_INLINE void clear_new_tokens() {
  for (u32 offset = spec.queries_offset() + threadIdx.x * unit_bytes; offset < spec.rings_offset();
       offset += blockDim.x * unit_bytes) {
    store_unit(shared_address(offset), {});
  }
}

/// Each layer has its own, so they come from DRAM.
TILEWISE_INLINE void prefetch_norms(const Params& params) {
  if (threadIdx.x >= line_units) return;
  if (params.q_norm) prefetch_line(static_cast<const uint4*>(params.q_norm) + threadIdx.x);
  if (params.k_norm) prefetch_line(static_cast<const uint4*>(params.k_norm) + threadIdx.x);
}

/// A lane's unit of one of the block's queries, keys or values. They are one list, so that a few of
/// each take one trip to memory. All of the warp must make each call.
class NewVector {
 public:
  /// Of the warp's `round`th few.
  TILEWISE_INLINE NewVector(const Block& block, u32 round)
      : block_(block), first_((round * block.warps + block.warp) * warp_lines) {}

  TILEWISE_INLINE bool warp_has_any() const { return first_ < count_; }

  TILEWISE_INLINE void load() {
    if (!is_real()) return;
    const Query which = is_query_ ? block_.query(line_) : Query{line_, block_.kv_head};
    const auto unit_of = [&](const Vectors& from) {
      return unit_at(from.data, block_.batch * from.batch_stride + which.token * from.token_stride +
                                    which.head * from.head_stride + unit() * unit_elements);
    };
    bits_ = unit_of(is_query_ ? params_.q : is_value_ ? params_.v : params_.k);
    if (norm_ != nullptr) weight_ = unit_at(norm_, unit() * unit_elements);
    if (params_.cos.data == nullptr) return;
    cos_ = unit_of(params_.cos);
    sin_ = unit_of(params_.sin);
  }

  TILEWISE_INLINE void store(const Span& span) const {
    if (!warp_has_any()) return;
    const CachedHead head(block_);
    const int position = span.length + line_;
    const bool is_cached = is_real() && !is_query_ && block_.first_row == 0;
    const u32 page = head.page_of(position, is_cached ? params_.cache.capacity : 0);
    const uint4 changed = rotated(normed(Values::of(bits_))).rounded();
    const uint4 bits = is_value_ ? bits_ : changed;
    const u32 tile =
        is_query_ ? spec.queries_offset() : spec.new_offset() + (is_value_ ? values_offset : 0);
    if (is_real()) store_unit(shared_address(tile + swizzled(line_, unit())), bits);
    if (const u32 place = head.place_of(position, page); place != CachedHead::nowhere) {
      head.units(is_value_)[place + unit()] = bits;
    }
  }

 private:
  static TILEWISE_INLINE u32 unit() { return lane_index() % line_units; }
  TILEWISE_INLINE bool is_real() const { return index_ < count_; }

  TILEWISE_INLINE Values normed(const Values& x) const {
    if (params_.q_norm == nullptr && params_.k_norm == nullptr) return x;
    const float squares = sum_over_lanes(x.sum_of([](float one) { return one * one; }), line_units);
    if (norm_ == nullptr) return x;
    const float scale = rsqrtf(squares / spec.head_size + params_.eps);
    const Values weight = Values::of(weight_);
    return Values::each([&](int i) { return x[i] * scale * (weight[i] + params_.weight_offset); });
  }

  TILEWISE_INLINE Values rotated(const Values& x) const {
    if (params_.cos.data == nullptr) return x;
    const Values cos = Values::of(cos_);
    const Values sin = Values::of(sin_);
    return Values::each([&](int i) {
      const float partner = __shfl_xor_sync(all_lanes, x[i], line_units / 2);
      return x[i] * cos[i] + (unit() < line_units / 2 ? -partner : partner) * sin[i];
    });
  }

  const Block& block_;
  const Params& params_ = block_.params;
  const u32 first_;
  const u32 count_ = block_.rows + (block_.takes_new_tokens() ? 2 * params_.tokens : 0);
  const u32 index_ = first_ + lane_index() / line_units;
  const bool is_query_ = index_ < block_.rows;
  const bool is_value_ = index_ >= block_.rows + params_.tokens;
  const u32 line_ = is_query_ ? index_ : index_ - block_.rows - (is_value_ ? params_.tokens : 0);
  const void* const norm_ = is_query_ ? params_.q_norm : is_value_ ? nullptr : params_.k_norm;
  uint4 bits_ = {};
  uint4 weight_ = {};
  uint4 cos_ = {};
  uint4 sin_ = {};
};

}  // namespace tilewise::kernel::attention
