#pragma once

#include <cstdint>
#include <optional>

#include "tilewise/formats.hpp"

namespace tilewise {

/// What happens to a sum before it is stored: D = activation(alpha · A·B + bias) + beta · C.
struct Epilogue {
  bool bias = false;
  Activation activation = Activation::none;
  /// Whether C is read. `matmul` goes by beta instead; this is for selecting and compiling ahead.
  bool residual = false;
  /// After a gated activation, on Hopper: D is rounded to the output type and then stored as E4M3,
  /// with a scale for each 1 × 128 block in `Operands::d_scales`.
  bool quantize = false;

  bool operator==(const Epilogue&) const = default;
};

/// Row-major D[m,n] = A[m,k] · B[k,n], summed in FP32. Sizes run from 0 to 2³¹ − 1. The default
/// layouts are a linear layer's `x @ W.T`.
struct Problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType dtype = DType::bf16;
  Layout a_layout = Layout::row;
  Layout b_layout = Layout::col;
  /// Of D, C and the bias. By default `dtype`, but BF16 for FP8 and FP32 for TF32.
  std::optional<DType> out_dtype;
  Epilogue epilogue;

  /// For FP8 only.
  Scaling scaling = Scaling::none;
  /// Leaves FP8 sums in the tensor cores, which keep about 14 bits. Not with block scales.
  bool fast_accumulation = false;

  /// The matrices of a strided batch, or the groups of a grouped problem.
  std::int64_t batch = 1;
  /// `contiguous` and `unpadded`: m counts the rows of all groups. `masked`: m is each group's
  /// capacity. `along_k`: k counts all groups, with a column-major A and a row-major B.
  Grouping grouping = Grouping::none;
  /// The rows that a masked group usually has, or all unpadded groups together; 0 for m. It affects
  /// speed only.
  std::int64_t expected_m = 0;
  /// The different unpadded groups that each token has a row in. It affects speed only.
  int top_k = 1;
  /// Whether unpadded groups find their rows of A by `Operands::a_rows`.
  bool gathers = false;

  /// Makes B a packed weight, which was packed for this `dtype`. `scaling` is then A's alone.
  WeightFormat weights;
  ScaleBlocks scale_blocks;

  bool operator==(const Problem&) const = default;
};

/// Limits on what may be selected.
struct Constraints {
  /// A tile's extents along m and n must be multiples of these.
  int block_multiple_m = 1;
  int block_multiple_n = 1;
  /// The most SMs to occupy; 0 for all.
  int sms = 0;
  /// Each contiguous group starts at a multiple of this many rows.
  int group_alignment = 128;
  /// Makes each row of D bitwise the same, whatever m is and whatever rows come with it.
  bool batch_invariant = false;
  /// Whether a winner saved by `tilewise tune --gemm` overrides the selector. Never in
  /// batch-invariant mode.
  bool use_tuned = true;

  bool operator==(const Constraints&) const = default;
};

}  // namespace tilewise
