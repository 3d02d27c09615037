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

  constexpr i64 index(u32 batch, u32 row, u32 k_block) const {
    return batch * batch_stride + row * stride + k_block * k_stride;
  }
};

/// How the steps along k are dealt out among the blocks that share a tile.
struct Splits {
  u32 steps;
  u32 longer;       // the first so many take one step more
  u32 chain_steps;  // the most that the tensor cores add to one running sum

  constexpr u32 first(u32 split) const { return split * steps + (split < longer ? split : longer); }
  constexpr u32 count(u32 split) const { return steps + (split < longer ? 1 : 0); }
};

/// The workspace, as [part][batch][m][columns of B].
struct Parts {
  float* sums;
  Divisor count;
  u32 pitch;  // of a row; it is even
  u32 size;   // of a part
};

/// An RMSNorm of the rows that one GEMM writes and the next reads.
struct FoldedNorm {
  static constexpr u32 run = 16;

  const u16* weight;
  u16* weighted;   // the rows times the weight, without padding
  float* squares;  // the sum of each run's
  float weight_offset;
  float eps;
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
  Splits splits;
  const int* group_rows;  // each row's group, or each group's row count or end
  Matrix c;
  Matrix bias;
  Scales a_scales;
  Scales b_scales;
  Parts parts;
  Scales d_scales;
  const void* group_scales;  // of a packed B
  const int* a_rows;
  u32 last_a_row;
  FoldedNorm norm;
};

struct PortableParams : Params {
  Matrix a;
  Matrix b;
};

struct MmaSource {
  u64 cut_unit;  // in which the operand ends, if that isn't a whole one
  u32 cut_bytes;
  u32 side_offset;  // in a stage
  bool is_ragged;
  bool is_small;  // so that L1 can keep one of its matrices
};

struct MmaParams : PortableParams {
  MmaSource a_source;
  MmaSource b_source;
  u32 stages;
  u32 stage_bytes;
  u32 crew_bytes;
  bool has_ragged_output;
};

constexpr int element_threads_log2 = 8;
constexpr int element_threads = 1 << element_threads_log2;

/// How threads take the elements of D.
struct ElementOrder {
  u32 total;
  Divisor per_matrix;
  Divisor inner;  // the extent of the axis along which neighbouring slots lie
  u32 slots_log2;
  bool along_m;
  bool slices_adjacent;  // neighbouring threads take one element's terms, not several elements
};

struct ElementParams : Params {
  ElementOrder elements;
};

/// An operand in either layout.
struct Strided {
  const void* data;
  i64 stride;  // along m for A, along n for B
  i64 k_stride;
  i64 batch_stride;
};

constexpr int scalar_occupancy = 4;  // blocks an SM

struct ScalarParams : ElementParams {
  Strided a;
  Strided b;
  bool loads_units;  // both are aligned lines along k
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

/// The length of the axis that `store_lines` cuts a box with.
constexpr u32 far_line = 1 << 30;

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
  u32 side_offset;      // offsets are in shared memory
  u32 scratch_offset;   // of the staged store's buffers, or the split-K sums
  u32 staging_buffers;  // a consumer
  bool constant_groups;
  u32 read_next_bytes;
  const char* read_next;
  Source left;
  Source right;
  // For whole tiles, and for those that an edge or padding cuts. Or for codes, and for their
  // scales.
  TensorMap left_maps[2];
  TensorMap right_maps[2];
  TensorMap chunk_map;
  TensorMap last_chunk_map;  // narrower, where chunks do not fill the tile
  Matrix a;                  // for an operand that has no maps
  Matrix b;
};

}  // namespace tilewise::kernel
