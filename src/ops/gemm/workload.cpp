#include "ops/gemm/workload.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "gemm/spec.cuh"
#include "ops/gemm/groups.hpp"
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
    reject("{} takes B as [gate | up], each a multiple of 8 columns, but n is {}",
           activation_of(problem).name, problem.n);
  }
  if (problem.epilogue.quantize && (!activation_of(problem).gated || problem.epilogue.residual ||
                                    output == DType::f32 || is_packed(problem))) {
    reject(
        "quantising the result needs a gated activation, a 16-bit output type, no residual and a B "
        "that isn't packed");
  }
}

void validate_scale_blocks(const Problem& problem) {
  if (problem.epilogue.quantize && problem.k == 0 && !is_empty(problem))
    reject("k is 0, but a quantised result needs something to multiply");
  const ScaleBlocks& blocks = problem.scale_blocks;
  if (problem.epilogue.quantize && has_block_scales(problem) && blocks.columns > 0 &&
      output_n(problem) % blocks.columns != 0) {
    reject(
        "a quantised result has {} columns; expected a multiple of the {} that share a scale of B",
        output_n(problem), blocks.columns);
  }
  if (blocks == ScaleBlocks{}) return;
  if (!has_block_scales(problem)) {
    reject("the scales' blocks are given, but the scaling is {}", name_of(problem.scaling));
  }
  if ((blocks.columns != 1 && blocks.columns != 32 && blocks.columns != 128) ||
      (blocks.depth != 32 && blocks.depth != 128)) {
    reject("a scale of B covers {} x {}; expected 1, 32 or 128 columns by a depth of 32 or 128",
           blocks.columns, blocks.depth);
  }
}

void validate_weights(const Problem& problem) {
  if (!is_packed(problem)) {
    if (problem.weights == WeightFormat{}) return;
    reject("a group size or zero points are given, but B isn't packed");
  }
  validate(problem.weights, problem.dtype, problem.k);
  if (problem.a_layout != Layout::row || problem.b_layout != Layout::col ||
      problem.grouping == Grouping::along_k) {
    reject("packed weights need a_layout row and b_layout col, and no groups along k");
  }
  if (problem.fast_accumulation) reject("packed weights exclude fast accumulation");
}

void validate_groups(const Problem& problem) {
  const bool is_unpadded = problem.grouping == Grouping::unpadded;
  if (problem.expected_m != 0 && problem.grouping != Grouping::masked && !is_unpadded) {
    reject("expected_m is {}, but only masked groups have one, and unpadded ones",
           problem.expected_m);
  }
  if (problem.top_k < 1) reject("top_k is {}; expected 1 or more", problem.top_k);
  if ((problem.top_k != 1 || problem.gathers) && !is_unpadded) {
    reject("top_k and gathering are for unpadded groups, but the grouping is {}",
           name_of(problem.grouping));
  }
  if (is_unpadded && problem.a_layout != Layout::row) reject("unpadded groups need a row-major A");
  if (problem.gathers && !input_format(problem, false).is_aligned(problem.k, row_alignment)) {
    reject("k is {}, but gathered rows must be multiples of 16 bytes", problem.k);
  }
  if (problem.grouping == Grouping::along_k &&
      (problem.a_layout != Layout::col || problem.b_layout != Layout::row)) {
    reject("groups along k need a_layout col and b_layout row, as in a weight's gradient");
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
}

}  // namespace

double operations(const Problem& problem) {
  const std::int64_t rows = problem.expected_m != 0 ? problem.expected_m : problem.m;
  return 2.0 * static_cast<double>(rows * row_batches(problem)) * static_cast<double>(problem.n) *
         static_cast<double>(depth_of(problem));
}

double input_bytes(const Problem& problem) {
  const double a = input_format(problem, false).bytes(problem.m * problem.k);
  const double b = input_format(problem, true).bytes(problem.n * problem.k);
  if (problem.grouping == Grouping::unpadded && !is_empty(problem)) {
    return a / (problem.gathers ? problem.top_k : 1) + b * fill_of_groups(problem, 1 << 30).touched;
  }
  return a * static_cast<double>(input_batches(problem, false)) +
         b * static_cast<double>(input_batches(problem, true));
}

void validate(const WeightFormat& format, DType dtype, std::int64_t k) {
  const kernel::PackedLayout layout{format, dtype};
  const std::string_view name = name_of(format.packing);
  const int group = format.group_size;
  if (format.packing == Packing::none) reject("the weights' packing is none");
  if (kernel::size_of(dtype) != 2 && (dtype != DType::e4m3 || layout.bits() != 4)) {
    reject("{} weights take bf16{} inputs, not {}", name,
           layout.bits() == 4 ? ", f16 or e4m3" : " or f16", name_of(dtype));
  }
  if (layout.entry_bytes() == 1) {
    if (group != usual_group_size(format.packing))
      reject("{}'s groups are of {}, not {}", name, usual_group_size(format.packing), group);
  } else if (group != 0 &&
             (group < 32 || group > 1024 || !std::has_single_bit(static_cast<unsigned>(group)))) {
    reject("the group size is {}; expected a power of two from 32 to 1024, or 0 for whole rows",
           group);
  }
  if (format.zero_points && !layout.is_integer()) reject("{} has no zero points", name);
  if (group != 0 && k % group != 0) {
    reject("k is {}; expected a multiple of the group size, {}", k, group);
  }
}

void validate(const Problem& problem, const Constraints& constraints) {
  validate_sizes(problem);
  validate_types(problem);
  validate_scale_blocks(problem);
  validate_weights(problem);
  validate_groups(problem);
  validate_constraints(problem, constraints);
}

Problem with_vectors_along_k(Problem problem, std::int64_t lda, std::int64_t ldb) {
  if (problem.grouping == Grouping::along_k) return problem;
  if (problem.m == 1 && (lda == 0 || lda == 1)) problem.a_layout = Layout::row;
  if (problem.n == 1 && (ldb == 0 || ldb == 1)) problem.b_layout = Layout::col;
  return problem;
}

Problem without_needless_scales(Problem problem) {
  if (problem.k != 0) return problem;
  problem.scaling = Scaling::none;
  problem.scale_blocks = {};
  problem.weights = {};
  return problem;
}

Workload Workload::packed(const Problem& given, const Constraints& constraints) {
  validate(given, constraints);
  Problem problem = with_vectors_along_k(given);
  problem = without_needless_scales(problem);
  const auto aligned = [&](bool is_b, std::int64_t extent, std::int64_t matrices) {
    const bool k_major = is_k_major(problem, is_b);
    return input_format(problem, is_b).is_aligned(k_major ? problem.k : extent, row_alignment) ||
           (k_major ? extent : problem.k) * matrices == 1;
  };
  return {problem, constraints, aligned(false, problem.m, input_batches(problem, false)),
          is_packed(problem) || aligned(true, problem.n, input_batches(problem, true)),
          Format{output_type(problem)}.is_aligned(output_n(problem), row_alignment)};
}

Workload chained(Workload workload) {
  const Problem& problem = workload.problem;
  workload.is_chained = problem.m <= most_chained_rows && problem.batch == 1 &&
                        problem.grouping == Grouping::none && multiplied_bytes(problem) == 2 &&
                        output_type(problem) == problem.dtype && is_k_major(problem, false) &&
                        is_k_major(problem, true) && workload.aligned_inputs() &&
                        workload.aligned_output && !workload.constraints.batch_invariant;
  return workload;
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
