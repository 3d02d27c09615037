// The GEMM for matrices that would leave a tensor core's smallest tile nearly empty: dot products,
// and batches of tiny matrices, many to a block. Layouts and alignment are run-time values.
//
// The includer defines `constexpr Spec spec`, with 16-bit inputs.
#pragma once

#include "gemm/parts.cuh"

namespace tilewise::kernel {

/// A row of A or a column of B.
struct Vector {
  const u16* data;
  i64 step;

  TILEWISE_INLINE Vector(const Strided& operand, u32 batch, u32 index)
      : data(static_cast<const u16*>(operand.data) + batch * operand.batch_stride +
             index * operand.stride),
        step(operand.k_stride) {}
};

TILEWISE_INLINE float add_product(float sum, u32 a, u32 b) {
  return fmaf(widen<spec.input>(a), widen<spec.input>(b), sum);
}

TILEWISE_INLINE float add_product(float sum, uint4 a, uint4 b) {
  const u32 words[2][4] = {{a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w}};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sum = add_product(sum, words[0][i], words[1][i]);
    sum = add_product(sum, words[0][i] >> 16, words[1][i] >> 16);
  }
  return sum;
}

/// Of every `stride`th load from `first` to `end`. A load is an element, or a unit of them. The
/// total is a double, since millions of floats that are alike would all round the same way.
template <typename Load, u32 in_flight>
TILEWISE_INLINE double dot(Vector a, Vector b, u32 first, u32 end, u32 stride) {
  const Load* from_a = reinterpret_cast<const Load*>(a.data) + first * a.step;
  const Load* from_b = reinterpret_cast<const Load*>(b.data) + first * b.step;
  double total = 0;
#pragma unroll 1
  for (; first < end; first += in_flight * stride) {
    Load of_a[in_flight] = {};
    Load of_b[in_flight] = {};
#pragma unroll
    for (u32 i = 0; i < in_flight; ++i, from_a += stride * a.step, from_b += stride * b.step) {
      if (first + i * stride >= end) continue;
      of_a[i] = __ldca(from_a);
      of_b[i] = __ldca(from_b);
    }
    float sum = 0;
#pragma unroll
    for (u32 i = 0; i < in_flight; ++i) sum = add_product(sum, of_a[i], of_b[i]);
    total += sum;
  }
  return total;
}

TILEWISE_INLINE void gemm(const ScalarParams& params) {
  constexpr u32 unit = unit_bytes / sizeof(u16);
  const ElementWalk walk(params.elements);
  const u32 part = blockIdx.y;
  const u32 first = params.splits.first(part) * spec.tile_k;
  const u32 end = min(first + params.splits.count(part) * spec.tile_k, params.k);
  const u32 rest = params.loads_units ? end / unit * unit : first;

  const auto terms = [&](Element element, u32 column) -> float {
    const Vector a(params.a, element.batch, element.m);
    const Vector b(params.b, element.batch, column);
    return dot<uint4, 4>(a, b, first / unit + walk.slice(), rest / unit, walk.slices()) +
           dot<u16, 8>(a, b, rest + walk.slice(), end, walk.slices());
  };
  walk.sum_each(params, terms, [&](Element element, float sum, float up) {
    if (params.parts.count.value == 1) return store_element(params, element, sum, up);
    float* const kept = sum_in_part(params, part, element.batch, element.m, element.n);
    kept[0] = sum;
    if constexpr (spec.gated()) kept[params.n] = up;
  });
}

}  // namespace tilewise::kernel
