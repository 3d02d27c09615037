// Results that are summed one by one, without tensor cores. A block deals its threads out as
// *slots*, which each take an element of D, times *slices*, which share that element's terms.
#pragma once

#include "gemm/direct_store.cuh"

namespace tilewise::kernel {

struct Element {
  u32 batch;
  u32 m;
  u32 n;  // of D
};

class ElementWalk {
 public:
  TILEWISE_INLINE explicit ElementWalk(const ElementOrder& order)
      : order_(order),
        slice_step_(order.slices_adjacent ? 1 : slots()),
        slice_(order.slices_adjacent ? threadIdx.x & (slices() - 1)
                                     : threadIdx.x >> order.slots_log2),
        slot_(order.slices_adjacent ? threadIdx.x >> slices_log2() : threadIdx.x & (slots() - 1)) {}

  TILEWISE_INLINE u32 slice() const { return slice_; }
  TILEWISE_INLINE u32 slices() const { return 1 << slices_log2(); }

  /// `terms(element, column of B)` gives this slice's share of a sum. Then one thread calls
  /// `finish(element, sum, up)`, in which `up` counts only in a gated kernel.
  template <typename Terms, typename Finish>
  TILEWISE_INLINE void sum_each(const Params& params, Terms terms, Finish finish) const {
#pragma unroll 1
    for (u32 first = blockIdx.x * slots(); first < order_.total; first += gridDim.x * slots()) {
      const bool is_real = first + slot_ < order_.total;
      const Element element = element_at(first + slot_);
      wait_for_previous_kernel();
      admit_next_kernel();
      const auto sum_of = [&](u32 column) {
        return add_slices(is_real ? terms(element, column) : 0);
      };
      const float sum = sum_of(element.n);
      const float up = spec.gated() ? sum_of(element.n + params.n) : 0;
      if (is_real && slice_ == 0) finish(element, sum, up);
    }
  }

 private:
  TILEWISE_INLINE u32 slots() const { return 1 << order_.slots_log2; }
  TILEWISE_INLINE u32 slices_log2() const { return element_threads_log2 - order_.slots_log2; }

  TILEWISE_INLINE Element element_at(u32 index) const {
    const u32 batch = order_.per_matrix.divide(index);
    index -= batch * order_.per_matrix.value;
    const u32 outer = order_.inner.divide(index);
    const u32 inner = index - outer * order_.inner.value;
    return order_.along_m ? Element{batch, inner, outer} : Element{batch, outer, inner};
  }

  /// In a fixed order: within each warp, and then across the warps.
  TILEWISE_INLINE float add_slices(float sum) const {
    __shared__ float sums[element_threads];
    const u32 span = slice_step_ * slices();
#pragma unroll 1
    for (u32 distance = slice_step_; distance < min(span, warp_size); distance *= 2) {
      sum += __shfl_xor_sync(all_lanes, sum, distance);
    }
    const u32 step = max(slice_step_, warp_size);
    if (step >= span) return sum;
    __syncthreads();
    sums[threadIdx.x] = sum;
    __syncthreads();
#pragma unroll
    for (u32 other = 1; other < element_threads / warp_size; ++other) {
      if (slice_ == 0 && other * step < span) sum += sums[threadIdx.x + other * step];
    }
    return sum;
  }

  const ElementOrder& order_;
  const u32 slice_step_;  // between the threads of neighbouring slices
  const u32 slice_;
  const u32 slot_;
};

TILEWISE_INLINE void store_element(const Params& params, Element element, float sum, float up) {
  const Tile tile{.batch = element.batch, .weights = element.batch};
  const Epilogue epilogue(params, tile);
  const Position at{element.m, element.n};
  store_value(params, tile, at, epilogue.finish_one(sum, up, at));
}

}  // namespace tilewise::kernel
