// What a decode attention kernel is compiled with, and told at launch. The host includes this file
// too.
//
// A *row* is one query: a token of one of the heads that share a key head. A block takes a tile of
// one sequence's rows over one *split* of its keys, and its warps take those a *step* at a time.
#pragma once

#include "gemm/params.cuh"
#include "gemm/spec.cuh"

namespace tilewise::kernel::attention {

constexpr int step_keys = 16;
constexpr int most_tokens = 8;
constexpr int most_warps = 8;
constexpr int most_stages = 4;
constexpr int merging_threads = 128;
constexpr int partial_bytes = 32;

struct Spec {
  DType type;
  int head_size;
  /// A multiple of 8.
  int tile_rows;

  constexpr int line_bytes() const { return head_size * 2; }
  /// A step's keys, and then its values.
  constexpr int stage_bytes() const { return 2 * step_keys * line_bytes(); }
  /// Each row of a warp's sums is followed by its statistics, which also staggers the banks.
  constexpr int sums_pitch() const { return head_size + 4; }
  /// The results are merged four at a time.
  constexpr int row_items() const { return head_size / 4; }

  // Shared memory has a barrier, the queries, a stage for the new tokens, each warp's ring, and the
  // inbox for the other splits' results.
  constexpr int queries_offset() const { return 128; }
  constexpr int new_offset() const { return queries_offset() + tile_rows * line_bytes(); }
  constexpr int rings_offset() const { return new_offset() + stage_bytes(); }

  /// At the end, a ring holds its warp's sums.
  constexpr int ring_bytes(int stages) const {
    const int sums = tile_rows * sums_pitch() * 4;
    return sums > stages * stage_bytes() ? sums : stages * stage_bytes();
  }

  /// How many of the largest blocks the registers of one SM are made to hold.
  constexpr int register_occupancy() const { return tile_rows * head_size <= 1024 ? 2 : 1; }
};

/// Strides are in elements.
struct Vectors {
  const void* data;
  i64 batch_stride;
  i64 token_stride;
  i64 head_stride;
};

/// Without `pages`, each sequence is one page.
struct Cache {
  void* keys;
  void* values;
  i64 batch_stride;  // in elements
  i64 head_stride;
  u32 page_units;  // in units of 16 bytes
  u32 token_units;
  const int* pages;
  i64 pages_stride;
  Divisor page_size;
  u32 page_count;
  int capacity;
  CachePolicy policy;
};

struct Lengths {
  const void* data;
  i64 stride;
  bool is_64_bit;
  int of_all;  // if there is no `data`
};

struct Mask {
  const bool* data;
  i64 batch_stride;
  i64 token_stride;
  int keys;
};

struct Params {
  Vectors q;
  Vectors k;  // may be null, with `v`
  Vectors v;
  Vectors cos;  // may be null, with `sin`
  Vectors sin;
  const void* q_norm;
  const void* k_norm;
  float eps;
  float weight_offset;

  Cache cache;
  Lengths lengths;
  Mask mask;
  int window;
  float scale;  // to scores in powers of two
  const void* sinks;
  bool sinks_are_f32;
  void* out;

  u32 tokens;
  Divisor heads;
  Divisor group;      // the heads that share a key head
  Divisor row_tiles;  // for each key head
  u32 stages;
  u32 ring_bytes;
  Divisor cluster;
  /// With several clusters along the keys, each leaves a part here for a second launch to merge.
  void* workspace;
  u32 parts;
  u32 items;  // in all of `out`
};

}  // namespace tilewise::kernel::attention
