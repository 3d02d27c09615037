#pragma once

// The kernels include this file too, so it includes nothing.

namespace tilewise {

/// `tf32` is an input type: FP32 in memory, multiplied at TF32 precision. `f32` is an output type.
enum class DType : unsigned char { bf16, f16, e4m3, e5m2, tf32, f32 };

/// Of a matrix as it is written in D[m,n] = A[m,k] · B[k,n]. `row`: a row's elements are adjacent.
enum class Layout : unsigned char { row, col };

/// `gelu` is the tanh form. `swiglu` takes B as [gate | up] and writes n / 2 columns.
enum class Activation : unsigned char { none, relu, gelu, silu, swiglu };

/// What one FP32 scale of an FP8 operand covers.
enum class Scaling : unsigned char {
  none,
  tensor,  ///< all of A; all of B
  row,     ///< a row of A; a column of B
  block,   ///< 1 × 128 of A; 128 × 128 of B
};

/// How rows are assigned to the matrices of a mixture of experts.
enum class Grouping : unsigned char {
  none,
  contiguous,  ///< one A with its rows sorted by group, and a group index for each row
  masked,      ///< an A for each group, and a count of its real rows
};

}  // namespace tilewise
