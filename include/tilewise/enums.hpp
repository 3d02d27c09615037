#pragma once

// The kernels include this file too, so it includes nothing.

namespace tilewise {

/// `tf32` is an input type: FP32 in memory, multiplied at TF32 precision. `f32` is an output type.
enum class DType : unsigned char { bf16, f16, e4m3, e5m2, tf32, f32 };

/// Of a matrix as it is written in D[m,n] = A[m,k] · B[k,n]. `row`: a row's elements are adjacent.
enum class Layout : unsigned char { row, col };

/// The gated ones take B as [gate | up], and write n / 2 columns.
enum class Activation : unsigned char {
  none,
  relu,
  gelu,  ///< the tanh form
  silu,
  swiglu,          ///< silu(gate) · up
  gelu_erf,        ///< the exact form
  geglu,           ///< gelu(gate) · up
  clamped_swiglu,  ///< gpt-oss's: g · sigmoid(1.702 g) · (clamp(up, ±7) + 1), for g = min(gate, 7)
};

/// What one FP32 scale of an FP8 operand covers.
enum class Scaling : unsigned char {
  none,
  tensor,  ///< all of A; all of B
  row,     ///< a row of A; a column of B
  block,   ///< 1 × 128 of A; 128 × 128 of B, unless `ScaleBlocks` says otherwise
};

/// How rows are assigned to the matrices of a mixture of experts.
enum class Grouping : unsigned char {
  none,
  contiguous,  ///< one A with its rows sorted by group, and a group index for each row
  masked,      ///< an A for each group, and a count of its real rows
  unpadded,    ///< one A with its rows sorted by group, and the row at which each group ends
  along_k,     ///< a D for each group, from its own run of k, and where each run ends
};

}  // namespace tilewise
