// What a norm's kernel is compiled with, and told at launch. The host includes this file too.
#pragma once

#include "quantize/fp8_params.cuh"

namespace tilewise::kernel::norm {

constexpr int most_threads = 512;

struct Spec {
  DType type;
  /// Of eight elements, that each thread keeps in registers.
  int units;
  /// LayerNorm, not RMSNorm.
  bool centred;
  /// Whether the result is stored as E4M3, and perhaps as it is too.
  bool quantizes;

  /// How many of the largest blocks the registers of one SM are made to hold. A cast takes so long
  /// that another block must load meanwhile, and only RMSNorm has the registers to spare.
  constexpr int register_occupancy() const {
    return units == 1 ? 3 : units == 2 || (quantizes && !centred) ? 2 : 1;
  }
};

/// Strides are in elements. The results are packed.
struct Params {
  const void* x;
  const void* residual;
  const void* weight;
  const void* bias;
  void* y;
  void* sum;
  i64 x_stride;
  i64 residual_stride;
  u32 rows;
  u32 width;
  float eps;
  float weight_offset;
  fp8::Output fp8;
};

}  // namespace tilewise::kernel::norm
