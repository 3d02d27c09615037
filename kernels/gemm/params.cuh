// What a GEMM kernel is told at launch. The host includes this file too.
#pragma once

namespace tilewise::kernel {

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

/// Divides numbers below 2³¹ by one multiplication. A real division would stall the tensor cores
/// for a hundred cycles at each tile.
struct Divisor {
  u32 value = 1;
  u32 multiplier = 1U << 31;
  u32 shift = 31;

  static constexpr Divisor of(u32 value) {
    u32 shift = 31;
    while ((1ULL << (shift - 31)) < value) ++shift;
    return {value, static_cast<u32>(((1ULL << shift) + value - 1) / value), shift};
  }
  constexpr u32 divide(u32 number) const {
    return static_cast<u32>(static_cast<u64>(number) * multiplier >> shift);
  }
};

/// The order in which clusters take their tiles: band by band, back and forth along the bands.
/// Counts are in clusters' tiles, and describe one matrix of a batch.
struct TileOrder {
  u32 rows;
  u32 columns;
  u32 total;  // in the whole batch
  bool along_rows;
  Divisor per_matrix;
  Divisor per_band;
  Divisor band_width;
  Divisor last_band_width;
  u32 last_band;
};

/// Strides are in elements.
struct Matrix {
  void* data;
  i64 stride;
  i64 batch_stride;
};

struct Scales {
  const float* data;
  i64 stride;  // along m for A, along n for B
  i64 k_stride;
  i64 batch_stride;
};

/// What a plain GEMM needs comes first, so that one line of the constant cache holds it.
struct Params {
  u32 m;
  u32 n;  // columns of D
  u32 k;
  float alpha;
  float beta;
  u32 groups;
  Matrix d;
  TileOrder order;
  const int* group_rows;  // contiguous: each row's group; masked: each group's row count
  Matrix c;
  Matrix bias;
  Scales a_scales;
  Scales b_scales;
};

struct PortableParams : Params {
  Matrix a;
  Matrix b;
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

/// The descriptors that sm_90 takes as a load's L2 hint. `none` is not `createpolicy`'s
/// `evict_normal`, under which neighbouring SMs' requests for one line are never merged.
enum class CachePolicy : u64 { none = 0x1000000000000000, evict_first = 0x12F0000000000000 };

struct Source {
  CachePolicy policy = CachePolicy::none;
  u32 extent;       // along the operand's rows or columns
  u32 edge_origin;  // of the tile that the edge cuts, or past the end
  u32 batch_step;   // 0 where all matrices of the batch share this operand
  u16 sharer_mask;  // the blocks of the first team that need its first tile
  bool constant;    // earlier kernels don't write it, so loading need not wait for them
};

struct HopperParams : Params {
  u32 team_size;
  u32 team_size_log2;
  u32 team_rows_log2;
  u32 stages;
  u32 steps_per_split;
  u32 longer_splits;    // the first so many splits take one step more
  u32 side_offset;      // offsets are in shared memory
  u32 scratch_offset;   // of the staged store's buffers, or the split-K sums
  u32 staging_buffers;  // a consumer
  Source left;
  Source right;
  TensorMap left_maps[2];  // for whole tiles, and for those that an edge or padding cuts
  TensorMap right_maps[2];
  TensorMap chunk_map;
  TensorMap last_chunk_map;  // narrower, where chunks do not fill the tile
  Matrix a;                  // for an operand that has no maps
  Matrix b;
};

}  // namespace tilewise::kernel
