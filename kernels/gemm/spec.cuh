// What is fixed when a GEMM kernel is compiled. The host includes this file too, so both sides
// derive a kernel's shape from the same lines.
//
// The kernels work on their own axes. *Rows* run along the tensor cores' M and come from the left
// operand; *columns* run along their N and come from the right one. Left is A and right is B,
// unless `swap_ab`: then the kernel computes Dᵀ = Bᵀ·Aᵀ, so that a few tokens fill a narrow tile.
#pragma once

#include "gemm/activations.cuh"
#include "gemm/packing.cuh"

namespace tilewise::kernel {

constexpr int warp_size = 32;
constexpr int warpgroup_size = 128;
constexpr int block_rows = 64;   // one wgmma covers this many rows
constexpr int line_bytes = 128;  // the span of the shared-memory swizzle
constexpr int unit_bytes =
    16;  // what the swizzle moves about, and what TMA needs lines to start on
constexpr int scale_block = 128;     // elements along n and k that usually share a scale
constexpr int barrier_bytes = 1024;  // shared memory starts with the barriers
constexpr int padding_rows = 32;
constexpr int max_stages = 32;
constexpr int most_folded_rows = 32;  // of a GEMM that does half of a norm
constexpr int max_ring_bytes = 226 * 1024;
constexpr int chunk_columns = 64;  // the staged store moves block_rows × chunk_columns at a time
constexpr int chunk_bytes = block_rows * line_bytes;

constexpr int size_of(DType type) {
  if (type == DType::e4m3 || type == DType::e5m2) return 1;
  return type == DType::bf16 || type == DType::f16 ? 2 : 4;
}

constexpr int size_of(ScaleType type) {
  return type == ScaleType::f32 ? 4 : type == ScaleType::bf16 ? 2 : 1;
}

constexpr int lesser(int a, int b) { return a < b ? a : b; }

/// How many stages later a realigner shifts the one that it has started to copy. The rest of the
/// ring is what the consumers have to work on.
constexpr int most_realigning_lag = 7;
constexpr int realigning_lag(int stages) {
  return lesser((2 * stages - 2) / 3, most_realigning_lag);
}

struct Spec {
  DType input;
  DType output;
  bool left_k_major;  // k is the operand's contiguous axis
  bool right_k_major;
  bool left_realigned;  // the operand's lines don't start on 16 bytes, so TMA can't load it
  bool right_realigned;
  bool swap_ab;

  int tile_rows;
  int tile_columns;
  int tile_k;

  int consumers;        // warpgroups that multiply
  bool pingpong;        // they take turns at whole tiles, instead of sharing each
  bool persistent;      // a block works through many tiles
  int split_k;          // blocks of a cluster that share a tile's k
  bool parted;          // blocks share a tile's k through the workspace instead
  bool staged_store;    // results leave through shared memory and TMA
  bool aligned_output;  // the rows of C and D start and end on 16 bytes

  bool promote;  // FP8 sums move to FP32 registers after each slab
  Scaling scaling;
  bool bias;
  Activation activation;
  bool adds_c;
  bool quantizes;
  Grouping grouping;
  bool gathers;
  WeightFormat weights;
  ScaleBlocks scale_blocks;
  bool folds_norm;

  constexpr bool operator==(const Spec&) const = default;

  constexpr bool gated() const { return facts_of(activation).gated; }

  constexpr bool starts_norm() const { return folds_norm && adds_c; }
  constexpr bool ends_norm() const { return folds_norm && !adds_c; }

  constexpr bool realigns() const { return left_realigned || right_realigned; }

  constexpr bool packed() const { return weights.packing != Packing::none; }
  constexpr PackedLayout packed_layout() const { return {weights, input}; }

  /// Whether the epilogue has a scale for each column of B.
  constexpr bool scales_columns() const {
    return packed() ? packed_layout().has_column_scales() : scaling == Scaling::row;
  }

  // The tile on the problem's axes.
  constexpr int m_extent() const { return swap_ab ? tile_columns : tile_rows; }
  constexpr int n_extent() const { return swap_ab ? tile_rows : tile_columns; }

  /// Whether rows after a group's last are left unloaded, in strides of `padding_rows`.
  constexpr bool skips_padding() const {
    return (grouping == Grouping::contiguous || grouping == Grouping::unpadded) &&
           (swap_ab ? right_k_major : left_k_major) && m_extent() > padding_rows &&
           m_extent() % padding_rows == 0;
  }

  // A stage holds `slabs` slabs of each operand. A slab is one swizzle line deep along k.
  constexpr int slab_k() const { return line_bytes / size_of(input); }
  constexpr int slabs() const { return tile_k * size_of(input) / line_bytes; }
  constexpr int packed_slab_bytes() const {
    return n_extent() / strip_columns * packed_layout().slab_bytes();
  }
  constexpr int left_slab_bytes() const {
    return packed() ? packed_slab_bytes() : tile_rows * line_bytes;
  }
  constexpr int right_slab_bytes() const {
    return (right_k_major ? tile_columns : (tile_columns + 63) / 64 * 64) * line_bytes;
  }
  constexpr int stage_bytes() const { return slabs() * (left_slab_bytes() + right_slab_bytes()); }
  constexpr int most_stages() const { return lesser(max_ring_bytes / stage_bytes(), max_stages); }

  // A stage's side buffer holds its scales, or a ninth unit for each realigned line.
  constexpr int scale_lines() const { return static_cast<int>(packed_layout().lines_in(tile_k)); }
  constexpr int packed_scale_bytes() const {
    return packed() ? n_extent() / strip_columns * scale_lines() * packed_layout().line_bytes() : 0;
  }
  constexpr int b_scale_grain() const { return scale_blocks.columns == 1 ? 1 : 8; }
  constexpr int b_scale_bytes() const {
    return (b_scale_grain() == 1 ? n_extent() : warp_size) * 4;
  }
  constexpr int block_scale_bytes() const { return b_scale_bytes() + m_extent() * 4; }
  constexpr int overhang_bytes(int slab_bytes) const {
    return slabs() * slab_bytes / (line_bytes / unit_bytes);
  }
  constexpr int left_overhang_bytes() const {
    return left_realigned ? overhang_bytes(left_slab_bytes()) : 0;
  }
  constexpr int stage_side_bytes() const {
    const int scales =
        scaling == Scaling::block ? tile_k / scale_blocks.depth * block_scale_bytes() : 0;
    if (packed()) return packed_scale_bytes() + (scales + line_bytes - 1) / line_bytes * line_bytes;
    if (scales != 0) return scales;
    return left_overhang_bytes() + (right_realigned ? overhang_bytes(right_slab_bytes()) : 0);
  }

  /// An unswapped tile's columns come in runs of so many that share a block scale, wherever it
  /// starts. Gated, a run has as many gate as up columns, with a scale for each kind.
  constexpr int scale_run() const {
    const int fold = gated() ? 2 : 1;
    return fold * lesser(tile_columns / fold & -tile_columns / fold, scale_blocks.columns);
  }

  /// FP8 is summed so deep at a time, and so wide: the widest tile's registers hold only half more.
  constexpr int promotion_k() const {
    return lesser(scale_blocks.depth, packed() ? packed_layout().group_k() : scale_block);
  }
  constexpr int wgmma_columns() const {
    return promote && !swap_ab && tile_columns == 256 ? 128 : tile_columns;
  }

  /// Packed weights are unpacked for so many wgmmas at a time, while the last lot is multiplied.
  constexpr int unpacked_parts() const { return slabs() > 1 && accumulators() <= 48 ? 4 : 2; }
  constexpr int unpacking_registers() const {
    if (!packed()) return 0;
    const PackedLayout layout = packed_layout();
    const int slab = 2 * (layout.lane_bytes() + layout.line_bytes() / strip_columns + 3) / 4;
    if (promote) return 16 + slab + 8;
    return blocks() * (2 * 4 * unpacked_parts() + lesser(slabs(), 2) * slab) + 8;
  }

  // Each of a tile's consumers holds `blocks` blocks of 64 rows in its registers.
  constexpr int consumers_per_tile() const { return pingpong ? 1 : consumers; }
  constexpr int blocks() const { return tile_rows / block_rows / consumers_per_tile(); }
  constexpr int accumulators() const { return blocks() * tile_columns / 2; }

  constexpr int output_columns() const { return tile_columns / (gated() && !swap_ab ? 2 : 1); }
  constexpr int chunks() const {
    return blocks() * ((output_columns() + chunk_columns - 1) / chunk_columns);
  }

  // A piece, 16 rows by 8 or 16 columns, is what a warp reduces or stores at a time.
  constexpr int piece_columns() const { return tile_columns % 16 == 0 ? 16 : 8; }
  constexpr int piece_bytes() const { return 16 * piece_columns() * 4; }
  constexpr int warp_pieces() const { return blocks() * (tile_columns / piece_columns()); }
  constexpr int warp_reduction_bytes() const {
    return (warp_pieces() + split_k - 1) / split_k * (split_k - 1) * piece_bytes();
  }

  /// Whether a direct store can write whole sectors, and not single elements.
  constexpr bool stores_sectors() const {
    return size_of(output) == 2 && aligned_output && !gated();
  }

  /// Whether the epilogue has enough addresses and loaded values to crowd the sums out.
  constexpr bool crowds_epilogue() const {
    return accumulators() >= 32 && (bias || adds_c || scaling == Scaling::row || scales_columns() ||
                                    (!staged_store && (persistent || !stores_sectors())));
  }

  // Registers a consumer thread. The margin is for addresses, counters and the epilogue.
  constexpr int register_margin() const {
    if (quantizes) return b_scale_grain() == 1 ? 56 : 32;
    if (crowds_epilogue() && adds_c && grouping != Grouping::none)
      return !swap_ab ? 80 : facts_of(activation).is_costly() && !promote ? 128 : 104;
    if (crowds_epilogue() && adds_c && facts_of(activation).is_costly() && !swap_ab) return 72;
    if (crowds_epilogue())
      return adds_c || scaling == Scaling::row ? (swap_ab ? 80 : 64) : swap_ab ? 64 : 48;
    if (scaling == Scaling::block && swap_ab) return 48;
    return scaling == Scaling::block && scale_run() < wgmma_columns() ? 40 : 32;
  }
  constexpr int essential_registers() const {
    // The epilogue has the unpacking's registers to itself.
    const int unpacking = packed() ? 32 + unpacking_registers() : 0;
    return accumulators() + (promote ? wgmma_columns() / 2 : 0) +
           (unpacking > register_margin() ? unpacking : register_margin()) + (realigns() ? 16 : 0);
  }
  constexpr int producer_registers() const {
    if (realigns()) return consumers == 3 ? 80 : 88;
    if (grouping == Grouping::unpadded) return gathers && m_extent() > 128 ? 72 : 56;
    return consumers == 3 ? 32 : scaling == Scaling::block || grouping != Grouping::none ? 40 : 24;
  }
  /// Consumers can take only what the block was launched with. Asking for more would never return.
  constexpr int register_limit() const {
    const int launched = 512 / (consumers + 1) / 8 * 8 * (consumers + 1);
    return consumers == 1 ? 248 : (launched - producer_registers()) / consumers / 8 * 8;
  }
  constexpr int held_registers() const { return blocks() * output_columns() / 4; }

  constexpr int deferral_registers() const {
    return held_registers() + (gated() && adds_c ? 32 : crowds_epilogue() ? 0 : 8);
  }

  /// Whether a finished tile waits in registers, to be stored while the next is multiplied.
  constexpr bool deferred_store() const {
    return staged_store && persistent && !pingpong &&
           essential_registers() + deferral_registers() <= register_limit();
  }
  /// FP8 has no registers to hold a large tile, so it may stage all of one and move on.
  constexpr int most_staging_buffers() const {
    return promote && staged_store && persistent && !deferred_store() && chunks() > 2 ? 4 : 2;
  }
  constexpr int registers() const {
    return essential_registers() + (deferred_store() ? deferral_registers() : 0);
  }

  constexpr int gather_warps() const { return !gathers ? 0 : m_extent() > padding_rows ? 2 : 1; }
  constexpr int producer_warps() const {
    return realigns() || gather_warps() == 2 ? 4 : scaling == Scaling::block || ends_norm() ? 3 : 2;
  }

  /// What each thread gets if all get the same. A quarter of an SM has 512 registers a lane.
  constexpr int even_registers(int resident_blocks) const {
    return 512 / (((consumers * 4 + producer_warps()) * resident_blocks + 3) / 4) / 8 * 8;
  }

  /// Whether the producers give registers to the consumers. Only a whole warpgroup can.
  constexpr bool rebalances_registers() const {
    return consumers > 1 && registers() + 16 > even_registers(1);
  }
  constexpr int threads() const {
    return consumers * warpgroup_size + (rebalances_registers() ? 4 : producer_warps()) * warp_size;
  }

  /// How many blocks the registers of one SM are made to hold.
  constexpr int register_occupancy() const {
    const int most = registers() > producer_registers() ? registers() : producer_registers();
    return most + 16 <= even_registers(2) ? 2 : 1;
  }

  /// What an FP8 consumer that has an SM to itself doesn't need in its main loop.
  constexpr int spare_registers() const {
    if (register_occupancy() > 1) return 0;
    return (consumers == 1 || rebalances_registers() ? register_limit() : even_registers(1)) -
           accumulators() - wgmma_columns() / 2 - 32 -
           (deferred_store() ? deferral_registers() : 0);
  }

  /// Even after rebalancing, ptxas fits each wgmma, above 26 others, in the registers at launch.
  constexpr bool fits_registers() const {
    return registers() <= register_limit() &&
           wgmma_columns() / 2 + (packed() ? 30 : 26) <= even_registers(1);
  }
};

}  // namespace tilewise::kernel
