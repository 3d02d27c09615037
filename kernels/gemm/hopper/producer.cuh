// The producers: a warp for each operand, which keeps its half of the ring filled by TMA.
#pragma once

#include "gemm/hopper/gather.cuh"
#include "ptx/tma.cuh"

namespace tilewise::kernel {

/// DRAM would idle from this kernel's last load to the next one's first. So each block that has
/// made its own asks for a share of what will be read next.
TILEWISE_INLINE void prefetch_what_follows(const HopperParams& params) {
  constexpr u32 piece = 4096;
  const u32 blocks = gridDim.x * gridDim.y * gridDim.z;
  const u32 pieces = params.read_next_bytes / piece;
#pragma unroll 1
  for (u32 i = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; i < pieces;
       i += blocks) {
    if (elect_one()) prefetch_bytes(params.read_next + i * piece, piece);
  }
}

template <bool left>
class Producer {
 public:
  /// `share` tells apart the warps that gather.
  static TILEWISE_INLINE void run(const HopperParams& params, Shared shared, u32 share) {
    const Source& source = left ? params.left : params.right;
    if constexpr (!gathers) prefetch_maps(params);
    const Team team = this_team(params);
    const Steps steps = Steps::of_block(params);
    const u64 policy = static_cast<u64>(source.policy);

    // Blocks that need the same tile of this operand take turns to load a stage for them all. That
    // works for any tile width, where cutting each stage into equal shares would not.
    const u32 sharers = left ? team.columns : team.rows;
    const u16 blocks = source.sharer_mask << (first_rank_of_team(params) +
                                              (left ? team.row : team.column * team.rows));
    u32 turn = left ? team.column : team.row;

    if (spec.grouping != Grouping::none && !(source.constant && params.constant_groups))
      wait_for_previous_kernel();
    TileWalk walk(params, team);
    Ring ring{shared, params.stages};
    Tile tile;
    bool more = walk.next(tile);
    bool first = true;
    for (; more; more = spec.persistent && walk.next(tile)) {
      Corner at = corner_of(source, tile, tile.depths.first + steps.first * spec.tile_k);
      const bool shares = sharers > 1 && (!is_b || tile.team_shares_b);
      const u32 lines = lines_to_load(source, tile, at.outer);
      const TensorMap& map = maps(params)[lines < whole_lines];
      const GatheredRows rows(params, tile, share);
      const u32 count = steps.count_for(tile);
#pragma unroll 1
      for (u32 step = 0; step < count; ++step, ring.advance(), at.inner += spec.tile_k) {
        // Both waits are in the loop so that all of the above is done before them, not after.
        if (first) {
          wait_for_barriers(params);
          if (!source.constant) wait_for_previous_kernel();
          first = false;
        } else {
          ring.wait_until_empty();
        }
        if constexpr (gathers) {
          rows.copy(left ? ring.left() : ring.right(), at.inner);
          ring.shared.stage_full(ring.stage).arrive_after_copies();
        } else if (elect_one()) {
          if (lines != 0 && !shares) {
            load_stage<false>(params, tile, map, lines, ring, at, policy, 0);
          } else if (lines != 0 && turn == 0) {
            load_stage<true>(params, tile, map, lines, ring, at, policy, blocks);
          }
          ring.shared.stage_full(ring.stage).arrive_expecting(stage_bytes(lines));
        }
        turn = (turn + 1) & (sharers - 1);
      }
    }
    if (first) wait_for_barriers(params);
    if constexpr (gathers) wait_for_copies();
    if constexpr (is_b) prefetch_what_follows(params);

    // The block must outlive the last signals that its team sends to its barriers.
    if (left && params.team_size > 1) {
#pragma unroll 1
      for (u32 i = 0; i < params.stages; ++i, ring.advance()) ring.wait_until_empty();
    }
  }

  static TILEWISE_INLINE void prefetch_maps(const HopperParams& params) {
    if (elect_one()) {
      prefetch_map(maps(params)[0]);
      prefetch_map(maps(params)[1]);
    }
  }

  /// Loads one stage of a block that has no team, for a warp that has other work too.
  static TILEWISE_INLINE void load_alone(const HopperParams& params, const Tile& tile,
                                         const Ring& ring, u32 k) {
    const Source& source = left ? params.left : params.right;
    const Corner at = corner_of(source, tile, k);
    const u32 lines = lines_to_load(source, tile, at.outer);
    if (!elect_one()) return;
    if (lines != 0) {
      load_stage<false>(params, tile, maps(params)[lines < whole_lines], lines, ring, at,
                        static_cast<u64>(source.policy), 0);
    }
    ring.shared.stage_full(ring.stage).arrive_expecting(stage_bytes(lines));
  }

 private:
  static constexpr bool is_b = left == spec.swap_ab;
  static constexpr bool is_packed = is_b && spec.packed();
  static constexpr bool gathers = !is_b && spec.gathers;
  static constexpr bool k_major = left ? spec.left_k_major : spec.right_k_major;
  static constexpr int slab_bytes = left ? spec.left_slab_bytes() : spec.right_slab_bytes();
  static constexpr u32 whole_lines = slab_bytes / line_bytes;

  static constexpr u32 stage_bytes(u32 lines) {
    const u32 scale_bytes = is_packed && lines != 0 ? spec.packed_scale_bytes() : 0;
    return lines * line_bytes * spec.slabs() + scale_bytes;
  }

  static TILEWISE_INLINE const TensorMap* maps(const HopperParams& params) {
    return left ? params.left_maps : params.right_maps;
  }

  static TILEWISE_INLINE Corner corner_of(const Source& source, const Tile& tile, u32 k) {
    return {k, left ? tile.row : tile.column,
            (is_b ? tile.weights : tile.batch) * source.batch_step};
  }

  /// TMA is slow to fill in zeros, so lines past the edge are left as they are, and so is a group's
  /// padding. Their sums mean nothing.
  static TILEWISE_INLINE u32 lines_to_load(const Source& source, const Tile& tile, u32 origin) {
    if (spec.grouping == Grouping::contiguous && tile.real_m == 0) return 0;
    if (is_packed) return whole_lines;
    if (!is_b && spec.grouping == Grouping::unpadded) {
      constexpr u32 stride = spec.skips_padding() ? padding_rows : whole_lines;
      return (tile.real_m + stride - 1) / stride * stride;
    }
    if (!is_b && spec.skips_padding()) return tile.real_m;
    return origin < source.edge_origin ? whole_lines : source.extent - min(origin, source.extent);
  }

  /// `at` has k first, whatever the layout.
  template <bool multicast>
  static TILEWISE_INLINE void load_stage(const HopperParams& params, const Tile& tile,
                                         const TensorMap& map, u32 lines, const Ring& ring,
                                         Corner at, u64 policy, u16 blocks) {
    if constexpr (is_packed) return load_packed<multicast>(params, ring, at, policy, blocks);
    const auto load = [&](int offset, auto corner) {
      load_box<multicast>((left ? ring.left() : ring.right()) + offset, map, corner,
                          ring.shared.stage_full(ring.stage), policy, blocks);
    };
#pragma unroll
    for (int slab = 0; slab < spec.slabs(); ++slab) {
      const u32 k = at.inner + slab * spec.slab_k();
      if constexpr (is_b && spec.gated()) {
        load(slab * slab_bytes, InterleavedCorner{{k, at.outer / 16, at.batch}});
      } else if constexpr (!is_b && spec.skips_padding()) {
        const u32 box = lines < whole_lines ? padding_rows : whole_lines;
#pragma unroll 1
        for (u32 line = 0; line < lines; line += box) {
          load(slab * slab_bytes + line * line_bytes, Corner{k, at.outer + line, at.batch});
        }
      } else if constexpr (k_major) {
        load(slab * slab_bytes, Corner{k, at.outer, at.batch});
      } else {
#pragma unroll
        for (int box = 0; box < slab_bytes / 8192; ++box) {
          const u32 end_of_k = tile.depths.first + tile.depths.count;
          load(slab * slab_bytes + box * 8192,
               spec.grouping == Grouping::along_k
                   ? Corner::ending_at(end_of_k, at.outer + box * 64, k, spec.slab_k())
                   : Corner{at.outer + box * 64, k, at.batch});
        }
      }
    }
  }

  /// One box of codes and one of scales. Their maps count in strips, and in 8 bytes along them.
  template <bool multicast>
  static TILEWISE_INLINE void load_packed(const HopperParams& params, const Ring& ring, Corner at,
                                          u64 policy, u16 blocks) {
    constexpr PackedLayout layout = spec.packed_layout();
    const auto load = [&](u32 address, const TensorMap& map, u32 along) {
      const Barrier full = ring.shared.stage_full(ring.stage);
      if constexpr (spec.gated()) {
        const InterleavedCorner corner{{along, at.outer / 16, at.batch}};
        load_box<multicast>(address, map, corner, full, policy, blocks);
      } else {
        const Corner corner{along, at.outer / strip_columns, at.batch};
        load_box<multicast>(address, map, corner, full, policy, blocks);
      }
    };
    load(ring.left(), maps(params)[0], at.inner / layout.slab_k() * (layout.slab_bytes() / 8));
    load(ring.shared.at(ring.side_offset(params)), maps(params)[1],
         at.inner / layout.line_k() * (layout.line_bytes() / 8));
  }
};

}  // namespace tilewise::kernel
