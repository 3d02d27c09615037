// What the kernels round an expert layer's GEMMs are told at launch. The host includes this file
// too.
//
// A pair is a token and one of its slots. Sorted by expert, the pairs are the GEMMs' rows.
#pragma once

#include "gemm/params.cuh"
#include "tilewise/enums.hpp"

namespace tilewise::kernel::moe {

constexpr u32 most_experts = 1024;

/// Up to so many pairs are sorted in one launch.
constexpr u32 few_pairs = 1024;
constexpr u32 few_threads = 256;
constexpr u32 chunk_threads = most_experts;
constexpr u32 row_threads = 256;
constexpr u32 sum_threads = 128;
constexpr u32 router_warps = 4;

/// Numbers of any of the floating types.
struct Floats {
  const void* data;
  DType type;
};

struct SortParams {
  const void* ids;
  bool ids_are_64_bit;
  u32 first_expert;
  const int* expert_map;
  /// Counted from the first expert, ids from this one on are skipped.
  u32 known_ids;
  u32 pairs;
  u32 experts;
  Divisor top_k;

  /// Each expert's last row, plus one.
  int* ends;
  /// Each row's token.
  int* tokens;
  /// Each pair's row, or −1.
  int* rows;

  /// With few pairs: the blocks that sort, and log₂ of the lanes that share a count.
  u32 blocks;
  u32 team_bits;
  /// With many: each block's pairs, and how many of them each expert has.
  u32 chunk_pairs;
  u32* chunk_counts;
};

enum class Gate : unsigned char { none, halves, interleaved };

/// Makes a GEMM's input from 16-bit rows: by any of an index, a gate and a cast to E4M3.
struct RowParams {
  const void* from;
  i64 from_stride;
  /// Packed, and E4M3 if there are scales.
  void* to;
  float* scales;
  i64 scales_row_stride;
  i64 scales_block_stride;
  /// log₂ of the columns that share a scale: 32 or 128 of them.
  u32 block_bits;
  u32 width;
  /// A row's units, rounded up to whole blocks of 128 columns.
  Divisor row_units;
  u32 rows;
  /// If given, it replaces `rows`.
  const int* real_rows;
  /// If given, which row of `from` each is made of. The kernel before may write it and `real_rows`.
  const int* sources;
  Gate gate;
  Activation activation;
};

struct SumParams {
  const void* results;
  const int* rows;
  Floats weights;
  const void* residual;
  i64 residual_stride;
  void* out;
  u32 width;
  u32 top_k;
};

struct RouterParams {
  Floats logits;
  i64 logits_stride;
  Floats bias;
  void* ids;
  bool ids_are_64_bit;
  void* weights;
  DType weights_type;
  u32 tokens;
  u32 experts;
  u32 top_k;
  bool is_softmax;
  bool renormalizes;
  float scale;
  u32 groups;
  u32 top_groups;
  bool has_two_leaders;
  Divisor group_size;
  /// log₂ of the lanes that share a group.
  u32 team_bits;
};

}  // namespace tilewise::kernel::moe
