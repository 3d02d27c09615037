#pragma once

#include <cstdint>

#include "gemm/spec.cuh"
#include "tilewise/problem.hpp"

namespace tilewise::gemm {

/// How an operand is stored. Whatever counts bytes or scales asks this, not the problem's `dtype`.
struct Format {
  /// An extent that takes in a whole axis.
  static constexpr std::int64_t whole = INT64_MAX;

  DType element = DType::bf16;
  int bits = 8 * kernel::size_of(element);
  DType scale_type = DType::f32;
  /// What one scale covers: rows of A or columns of B, and elements along k. 0 without scales.
  std::int64_t scale_rows = 0;
  std::int64_t scale_depth = 0;
  /// Whether each scale comes with an offset.
  bool zero_points = false;

  double bytes(std::int64_t elements) const { return static_cast<double>(elements) * bits / 8; }
  /// Whether lines of so many elements start on multiples of `boundary` bytes.
  bool is_aligned(std::int64_t elements, int boundary) const {
    return elements * bits % (8 * boundary) == 0;
  }
  /// Such scales must be applied inside the main loop.
  bool scales_along_k() const { return scale_depth != 0 && scale_depth != whole; }
};

/// Of A or B. A problem's `dtype` and `scaling` are the shorthand for both.
inline Format input_format(const Problem& problem, bool is_b) {
  Format format{problem.dtype};
  if (problem.scaling == Scaling::none) return format;
  const bool by_block = problem.scaling == Scaling::block;
  format.scale_rows = by_block && is_b ? kernel::scale_block : 1;
  if (problem.scaling == Scaling::tensor) format.scale_rows = Format::whole;
  format.scale_depth = by_block ? kernel::scale_block : Format::whole;
  return format;
}

}  // namespace tilewise::gemm
