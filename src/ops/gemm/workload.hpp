#pragma once

#include <cstddef>

#include "ops/gemm/format.hpp"

namespace tilewise::gemm {

constexpr std::int64_t max_extent = 0x7fffffff;

/// TMA and vector accesses need rows that start on multiples of this many bytes.
constexpr int row_alignment = 16;

inline bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

inline DType output_type(const Problem& problem) {
  if (problem.out_dtype) return *problem.out_dtype;
  if (problem.dtype == DType::tf32) return DType::f32;
  return is_fp8(problem.dtype) ? DType::bf16 : problem.dtype;
}

inline Format output_format(const Problem& problem) {
  return {problem.epilogue.quantize ? DType::e4m3 : output_type(problem)};
}

/// Of an element as the tensor cores take it, which sets their rate and the depth of a slab.
inline int multiplied_bytes(const Problem& problem) { return kernel::size_of(problem.dtype); }

inline bool has_block_scales(const Problem& problem) { return problem.scaling == Scaling::block; }

/// Whether it has something that no other library's kernels take.
inline bool is_ours_alone(const Problem& problem) {
  return is_packed(problem) || problem.scale_blocks != ScaleBlocks{} || problem.epilogue.quantize;
}

/// Whether only `group_rows` says how far each group goes.
inline bool has_open_groups(const Problem& problem) {
  return problem.grouping == Grouping::unpadded || problem.grouping == Grouping::along_k;
}

/// Whether k is the contiguous axis of A, or of B.
inline bool is_k_major(const Problem& problem, bool is_b) {
  return is_b ? problem.b_layout == Layout::col : problem.a_layout == Layout::row;
}

inline kernel::ActivationFacts activation_of(const Problem& problem) {
  return kernel::facts_of(problem.epilogue.activation);
}

/// The columns of D.
inline std::int64_t output_n(const Problem& problem) {
  return activation_of(problem).gated ? problem.n / 2 : problem.n;
}

/// Whether all groups' rows are in one A.
inline bool shares_rows(const Problem& problem) {
  return problem.grouping == Grouping::contiguous || problem.grouping == Grouping::unpadded;
}

/// How many matrices C and D have.
inline std::int64_t row_batches(const Problem& problem) {
  return shares_rows(problem) ? 1 : problem.batch;
}

/// How many A has, or B.
inline std::int64_t input_batches(const Problem& problem, bool is_b) {
  if (problem.grouping == Grouping::along_k) return 1;
  return is_b ? problem.batch : row_batches(problem);
}

/// The k that an element of D is usually summed over.
inline std::int64_t depth_of(const Problem& problem) {
  if (problem.grouping != Grouping::along_k) return problem.k;
  return (problem.k + problem.batch - 1) / problem.batch;
}

/// The rows that each matrix of B usually multiplies, a contiguous group's padding included.
inline double rows_per_group(const Problem& problem) {
  const auto rows = static_cast<double>(problem.expected_m != 0 ? problem.expected_m : problem.m);
  return shares_rows(problem) ? rows / static_cast<double>(problem.batch) : rows;
}

inline bool is_empty(const Problem& problem) {
  return problem.m == 0 || problem.n == 0 || problem.batch == 0;
}

double operations(const Problem& problem);

/// Of all the matrices of A and B that are read, without their `Scales`.
double input_bytes(const Problem& problem);

/// Throws InputError, naming what is out of range or can't be combined.
void validate(const Problem& problem, const Constraints& constraints = {});

/// The same for weights that are `k` deep, and packed for inputs of `dtype`.
void validate(const WeightFormat& format, DType dtype, std::int64_t k);

/// With a k of 0 there is nothing to scale or unpack, and the scales need not exist.
Problem without_needless_scales(Problem problem);

/// A packed vector lies alike in both layouts, but TMA takes it only as a line along k. A leading
/// dimension of 0 is a packed one.
Problem with_vectors_along_k(Problem problem, std::int64_t lda = 0, std::int64_t ldb = 0);

/// All that selection depends on.
struct Workload {
  Problem problem;
  Constraints constraints;
  /// The operand's lines start on `row_alignment`, so TMA can address it.
  bool aligned_a = true;
  bool aligned_b = true;
  /// The rows of C and D, and the bias, start and end on `row_alignment`.
  bool aligned_output = true;
  /// A call is first taken to have one, and is selected for again if it hasn't.
  bool has_workspace = true;
  /// It does half of an RMSNorm. That changes the kernel, but not which is selected.
  bool folds_norm = false;
  /// It is one of a decoding step's GEMMs, which overlap. Only `chained` sets it.
  bool is_chained = false;

  /// For matrices without padding at aligned addresses. Validates its arguments.
  static Workload packed(const Problem& problem, const Constraints& constraints = {});

  bool aligned_inputs() const { return aligned_a && aligned_b; }

  bool operator==(const Workload&) const = default;
  std::size_t hash() const;
};

constexpr int most_chained_rows = 32;

/// It stays as it is, unless it is a linear layer's on a few rows of 16 bits.
Workload chained(Workload workload);

}  // namespace tilewise::gemm
