#include "ops/gemm/workload.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/names.hpp"

namespace tilewise::gemm {
namespace {

void validate_sizes(const Problem& problem) {
  const std::pair<const char*, std::int64_t> sizes[] = {{"m", problem.m},
                                                        {"n", problem.n},
                                                        {"k", problem.k},
                                                        {"batch", problem.batch},
                                                        {"expected_m", problem.expected_m}};
  for (const auto& [name, size] : sizes) {
    if (size < 0 || size > max_extent) {
      reject("{} is {}; expected a size from 0 to {}", name, size, max_extent);
    }
  }
  constexpr double max_elements = 0x1p56;
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  if (std::max({m * n, m * k, n * k}) * static_cast<double>(problem.batch) > max_elements) {
    reject("{} overflows: a matrix would have more than 2^56 elements", size_text(problem));
  }
}

void validate_types(const Problem& problem) {
  if (problem.dtype == DType::f32) {
    reject("FP32 inputs are not supported; use tf32, which reads FP32 and rounds it to 10 bits");
  }
  const DType output = output_type(problem);
  if (is_fp8(output) || output == DType::tf32) {
    reject("the output type is {}; expected bf16, f16 or f32", name_of(output));
  }
  if (kernel::size_of(problem.dtype) != 2 &&
      (problem.a_layout != Layout::row || problem.b_layout != Layout::col)) {
    reject("{} needs k contiguous in both operands: a_layout row and b_layout col, not {} and {}",
           name_of(problem.dtype), name_of(problem.a_layout), name_of(problem.b_layout));
  }
  if (!is_fp8(problem.dtype) && (problem.scaling != Scaling::none || problem.fast_accumulation)) {
    reject("scales and fast accumulation are for e4m3 and e5m2, not {}", name_of(problem.dtype));
  }
  if (problem.scaling == Scaling::block && problem.fast_accumulation) {
    reject("block scales are applied in FP32 along k, so they exclude fast accumulation");
  }
  if (activation_of(problem).gated && problem.n % 16 != 0) {
    reject("swiglu takes B as [gate | up], each a multiple of 8 columns, but n is {}", problem.n);
  }
}

void validate_constraints(const Problem& problem, const Constraints& constraints) {
  if (constraints.block_multiple_m < 1 || constraints.block_multiple_n < 1) {
    reject("the block multiples are {} and {}; expected 1 or more", constraints.block_multiple_m,
           constraints.block_multiple_n);
  }
  if (constraints.sms < 0) reject("sms is {}; expected a count, or 0 for all", constraints.sms);
  const int alignment = constraints.group_alignment;
  if (alignment < 8 || alignment % 8 != 0) {
    reject("the group alignment is {}; expected a positive multiple of 8", alignment);
  }
  if (problem.grouping == Grouping::contiguous && problem.m % alignment != 0) {
    reject("m is {}, but contiguous groups are padded to multiples of {} rows; see pad_groups",
           problem.m, alignment);
  }
  if (problem.expected_m != 0 && problem.grouping != Grouping::masked) {
    reject("expected_m is {}, but only masked groups have one", problem.expected_m);
  }
}

}  // namespace

double operations(const Problem& problem) {
  const std::int64_t rows = problem.expected_m != 0 ? problem.expected_m : problem.m;
  return 2.0 * static_cast<double>(rows * row_batches(problem)) * static_cast<double>(problem.n) *
         static_cast<double>(problem.k);
}

double input_bytes(const Problem& problem) {
  return input_format(problem, false).bytes(problem.m * problem.k * row_batches(problem)) +
         input_format(problem, true).bytes(problem.n * problem.k * problem.batch);
}

void validate(const Problem& problem, const Constraints& constraints) {
  validate_sizes(problem);
  validate_types(problem);
  validate_constraints(problem, constraints);
}

Problem with_vectors_along_k(Problem problem, std::int64_t lda, std::int64_t ldb) {
  if (problem.m == 1 && (lda == 0 || lda == 1)) problem.a_layout = Layout::row;
  if (problem.n == 1 && (ldb == 0 || ldb == 1)) problem.b_layout = Layout::col;
  return problem;
}

Workload Workload::packed(const Problem& given, const Constraints& constraints) {
  validate(given, constraints);
  Problem problem = with_vectors_along_k(given);
  if (problem.k == 0) problem.scaling = Scaling::none;
  const auto aligned = [&](bool is_b, std::int64_t extent, std::int64_t matrices) {
    const bool k_major = is_k_major(problem, is_b);
    return input_format(problem, is_b).is_aligned(k_major ? problem.k : extent, row_alignment) ||
           (k_major ? extent : problem.k) * matrices == 1;
  };
  return {problem, constraints, aligned(false, problem.m, row_batches(problem)),
          aligned(true, problem.n, problem.batch),
          output_format(problem).is_aligned(output_n(problem), row_alignment)};
}

std::size_t Workload::hash() const {
  // Sizes and types tell nearly all of a program's problems apart; equality does the rest.
  std::uint64_t state = static_cast<std::uint64_t>(problem.dtype) * 8 +
                        static_cast<std::uint64_t>(problem.a_layout) * 4 +
                        static_cast<std::uint64_t>(problem.b_layout) * 2 +
                        (problem.epilogue.residual ? 1 : 0);
  for (const std::int64_t size :
       {problem.m, problem.n, problem.k, problem.batch, problem.expected_m}) {
    state = (state ^ static_cast<std::uint64_t>(size)) * 0x9e3779b97f4a7c15;
    state ^= state >> 32;
  }
  return state;
}

}  // namespace tilewise::gemm
