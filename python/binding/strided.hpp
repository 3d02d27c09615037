#pragma once

// The usual GEMMs of 16-bit tensors, which are read in place and so need no plan. For other views,
// python/tilewise/_torch/layout.py makes the same choices, and adds copies.

#include <array>
#include <optional>

#include "launch.hpp"

namespace tilewise::python {

struct Axis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

/// A tensor that has elements. The stride of an axis of size 1 means nothing.
struct Strided {
  static constexpr int most_axes = 6;

  void* data = nullptr;
  DType dtype = DType::bf16;
  int gpu = 0;
  int rank = 0;
  std::array<Axis, most_axes> axes;

  std::span<const Axis> first_axes(int count) const { return std::span(axes).first(count); }
};

struct Matrices {
  void* data = nullptr;
  DType dtype = DType::bf16;
  int gpu = 0;
  Axis batch;
  Axis rows;
  Axis columns;

  Matrices transposed() const { return {data, dtype, gpu, batch, columns, rows}; }
};

/// All but the last axis as the rows of one matrix, if one stride steps through them.
std::optional<Matrices> as_rows(const Strided& tensor);
/// All but the last two as a batch, likewise. Missing axes have the size 1.
std::optional<Matrices> as_batch(const Strided& tensor);

/// a · b, with a packed result that has no address yet. Nothing if they don't fit each other, or
/// if one would have to be copied. The same holds for the two below.
std::optional<Job> product_of(const Matrices& a, const Matrices& b);
/// Adds beta · c, which is broadcast. With `may_be_bias`, a repeated row is added as one.
bool add_to(Job& job, const Matrices& c, float beta, bool may_be_bias = true);
/// Puts the result in d.
bool store_in(Job& job, const Matrices& d);

/// Whether an operand is reused so much that a copy with aligned rows pays.
bool is_worth_aligning(std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k);
bool is_aligned(const Matrices& operand);

bool may_overlap(const Matrices& one, const Matrices& other);

}  // namespace tilewise::python
