// How the mma.sync kernel shares a tile among its warps. The host includes this file too.
//
// A *crew* is the warps that work on one tile. They lie in a grid over it and, where it is too
// small to go round, take *slices* of each step's k.
#pragma once

#include "gemm/spec.cuh"

namespace tilewise::kernel {

struct MmaShape {
  int rows;
  int columns;
  int depth_bytes;  // of a step along k
  int output_row_bytes;
  int b_bytes;  // in a stage
  int warps = 4;
  int crews = 1;  // in a block
  int slices = 1;
  int warp_rows = rows;
  int warp_columns = columns;
  int registers = 0;
  /// Whether a warp has the registers to read one depth while it multiplies the one before.
  bool overlaps_steps = false;
  int least_stages = 2;
  int most_stages = 5;

  constexpr explicit MmaShape(const Spec& spec)
      : rows(spec.tile_rows),
        columns(spec.tile_columns),
        depth_bytes(spec.tile_k * size_of(spec.input)),
        output_row_bytes(spec.output_columns() * size_of(spec.output)),
        b_bytes(spec.packed() ? (spec.slabs() * spec.packed_slab_bytes() +
                                 spec.packed_scale_bytes() + line_bytes - 1) /
                                    line_bytes * line_bytes
                              : columns * depth_bytes) {
    const bool converts = size_of(spec.input) != 2 || spec.packed();
    const bool has_more = spec.adds_c || spec.gated() || spec.grouping != Grouping::none ||
                          spec.scaling != Scaling::none;
    const int pieces = rows / 16 * (columns / 16);
    // Even unpromoted FP8 is summed twice over on Hopper, which widens it.
    const int copies_of_sums = size_of(spec.input) == 1 ? 2 : 1;
    if (pieces <= 4 && depth_bytes <= 64) {
      warps = 1;
      crews = 4;
    }
    if (pieces * copies_of_sums > (converts || has_more ? 32 : 64)) warps = 8;
    if (warps > pieces) slices = warps / pieces;
    for (int sharers = warps / slices; sharers > 1; sharers /= 2) {
      (warp_rows >= warp_columns ? warp_rows : warp_columns) /= 2;
    }

    // The margins are for addresses, counters and the epilogue.
    const int fragments = (warp_rows + warp_columns) / 4;
    registers = accumulators() * copies_of_sums + (converts ? 3 * fragments + 72 : fragments + 32) +
                (spec.realigns() ? 40 : 0) + (has_more ? 32 : 0) + (spec.gathers ? 16 : 0);
    overlaps_steps =
        accumulators() == 128 && depth_bytes >= 64 && !converts && !has_more && !spec.realigns();
    if (accumulators() == 128) registers = 256;
    // With one block to an SM, nothing would hide the branches that a choice of stages costs.
    if (overlaps_steps && warps == 8) least_stages = most_stages = 3;
  }

  constexpr int crew_threads() const { return warps * warp_size; }
  constexpr int threads() const { return crews * crew_threads(); }
  constexpr int slice_bytes() const { return depth_bytes / slices; }
  constexpr int accumulators() const { return warp_rows * warp_columns / warp_size; }

  /// How many blocks the registers of one SM are made to hold.
  constexpr int register_occupancy() const {
    return 65536 / threads() / (registers < 256 ? registers : 256);
  }

  constexpr int stage_bytes() const { return rows * depth_bytes + b_bytes; }

  // Once a tile is multiplied, the ring's memory takes its results, and then the slices' sums.
  constexpr int staging_pitch() const { return output_row_bytes + unit_bytes; }
  constexpr int staging_bytes() const { return rows * staging_pitch(); }
  constexpr int epilogue_bytes() const {
    return staging_bytes() + (slices - 1) * rows * columns * 4;
  }
};

}  // namespace tilewise::kernel
