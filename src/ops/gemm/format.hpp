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
  /// What one of its `Scales` covers: rows of A or columns of B, and elements along k. 0 without
  /// scales.
  std::int64_t scale_rows = 0;
  std::int64_t scale_depth = 0;
  /// An element's share of the scales that are loaded with it, as a packed weight's are.
  double scale_bits = 0;

  double bytes(std::int64_t elements) const {
    return static_cast<double>(elements) * (bits + scale_bits) / 8;
  }
  /// Whether lines of so many elements start on multiples of `boundary` bytes.
  bool is_aligned(std::int64_t elements, int boundary) const {
    return elements * bits % (8 * boundary) == 0;
  }
};

inline bool is_packed(const Problem& problem) { return problem.weights.packing != Packing::none; }

inline kernel::PackedLayout packed_layout(const Problem& problem) {
  return {problem.weights, problem.dtype};
}

/// The only one that MXFP4 and NVFP4 have, and the default for the others.
constexpr int usual_group_size(Packing packing) {
  if (packing == Packing::int4 || packing == Packing::int8) return 128;
  return packing == Packing::mxfp4 ? 32 : packing == Packing::nvfp4 ? 16 : 0;
}

/// Of A or B. A problem's `dtype` and `scaling` are the shorthand for both, unless B is packed.
inline Format input_format(const Problem& problem, bool is_b) {
  Format format{problem.dtype};
  if (is_b && is_packed(problem)) {
    const kernel::PackedLayout layout = packed_layout(problem);
    format.bits = layout.bits();
    format.scale_bits = 8.0 * layout.entry_bytes() / layout.group_k();
    format.scale_rows = layout.has_column_scales() ? 1 : 0;
    format.scale_depth = layout.has_column_scales() ? Format::whole : 0;
  } else if (problem.scaling != Scaling::none) {
    const bool by_block = problem.scaling == Scaling::block;
    format.scale_rows = by_block && is_b ? problem.scale_blocks.columns : 1;
    if (problem.scaling == Scaling::tensor) format.scale_rows = Format::whole;
    format.scale_depth = by_block ? problem.scale_blocks.depth : Format::whole;
  }
  return format;
}

}  // namespace tilewise::gemm
