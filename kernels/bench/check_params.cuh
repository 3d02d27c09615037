// What the checking kernels are told. The host includes this file too.
#pragma once

#include "gemm/packing.cuh"

namespace tilewise::kernel {

struct CheckParams : PortableParams {
  DType input;
  DType output;
  Layout a_layout;
  Layout b_layout;
  Scaling scaling;
  Activation activation;
  Grouping grouping;
  WeightFormat weights;
  ScaleBlocks scale_blocks;
  bool quantizes;
  u32 batches;  // of D
  u64 samples;
  float sum_tolerance;     // of the root of the sum of squared products
  float result_tolerance;  // of the result
};

struct CheckCounts {
  u64 wrong;
  u64 unwritten;
  u64 stray;  // writes outside D
  u64 checksum;
  // One of the wrong results.
  u32 batch;
  u32 m;
  u32 n;
  float got;
  float expected;
};

}  // namespace tilewise::kernel
