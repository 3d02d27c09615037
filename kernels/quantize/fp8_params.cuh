// What the kernels that quantise activations are told at launch. The host includes this file too.
#pragma once

#include "gemm/params.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel::fp8 {

constexpr int most_threads = 1024;

/// Packed rows of codes, and their scales column after column.
struct Output {
  unsigned char* codes;
  float* scales;
  u32 rows;
  u32 width;
  /// Of a block's elements, to the base 2.
  u32 block_log;
  /// A tensor's scale is given.
  Scaling scaling;
  bool power_of_two;
};

struct CastParams {
  const void* x;
  i64 x_stride;
  Output output;
};

/// Units are of eight elements.
struct LargestParams {
  const void* x;
  i64 x_stride;
  i64 units;
  u32 row_units;
  /// Each block's largest magnitude, in the type of `x`. If null, the one block writes the scale.
  u16* of_blocks;
  float* scale;
  bool power_of_two;
};

}  // namespace tilewise::kernel::fp8
