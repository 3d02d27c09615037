// Which tiles a block computes, and in what order.
#pragma once

#include "gemm/group_index.cuh"

namespace tilewise::kernel {

struct Tile {
  u32 row;  // of its first element, on the kernel's axes
  u32 column;
  u32 batch;    // which A, C and D
  u32 weights;  // which B
  // In a grouped problem: how many rows of A may be real, and whether all of the team use this B.
  u32 real_m = spec.m_extent();
  bool team_shares_b = true;
  Span depths = {};  // of a group along k

  TILEWISE_INLINE u32 m() const { return spec.swap_ab ? column : row; }
  TILEWISE_INLINE u32 n() const { return spec.swap_ab ? row : column; }

  /// Rows from here on are outside D, or another group's.
  TILEWISE_INLINE u32 end_of_m(const Params& params) const {
    return spec.grouping == Grouping::unpadded ? m() + real_m : params.m;
  }
};

/// A block's place among the blocks that take neighbouring tiles together.
struct Team {
  u32 index;
  u32 count;  // of teams in the grid
  u32 row;
  u32 rows;
  u32 column;
  u32 columns;
};

/// Every warp of a block walks its own copy, with all its lanes, and all see the same tiles.
/// Grouped problems read global memory here, so they must have waited for the previous kernel.
class TileWalk {
 public:
  TILEWISE_INLINE TileWalk(const Params& params, const Team& team)
      : params_(params), team_(team), index_(team.index) {}

  TILEWISE_INLINE bool next(Tile& tile) {
    if constexpr (spec.grouping == Grouping::unpadded) {
      return next_unpadded(tile);
    } else if constexpr (!spec.persistent) {
      // The grid is the tiling, so the only tile needs no division.
      const u32 batch =
          spec.parted ? params_.parts.count.divide(blockIdx.z) : blockIdx.z / spec.split_k;
      tile = params_.order.along_rows ? team_tile(index_, blockIdx.y, batch)
                                      : team_tile(blockIdx.y, index_, batch);
      return claim(tile);
    } else if constexpr (spec.grouping == Grouping::masked) {
      return next_masked(tile);
    }
    while (index_ < params_.order.total) {
      tile = in_bands(index_);
      index_ += team_.count;
      if (claim(tile)) return true;
    }
    return false;
  }

 private:
  TILEWISE_INLINE Tile team_tile(u32 row, u32 column, u32 batch) const {
    return {row * team_.rows * spec.tile_rows, column * team_.columns * spec.tile_columns, batch,
            batch};
  }

  TILEWISE_INLINE u32 real_rows(u32 group) const {
    return min(static_cast<u32>(max(params_.group_rows[group], 0)), params_.m);
  }

  /// Turns the team's tile into this block's, unless none of the team has real rows.
  TILEWISE_INLINE bool claim(Tile& tile) const {
    const u32 team_m = tile.m();
    tile.row += team_.row * spec.tile_rows;
    tile.column += team_.column * spec.tile_columns;
    if constexpr (spec.grouping == Grouping::contiguous) return find_group(tile, team_m);
    if constexpr (spec.grouping == Grouping::masked) {
      const u32 count = real_rows(tile.batch);
      tile.real_m = count - min(tile.m(), count);
      return team_m < count;
    }
    if constexpr (spec.grouping == Grouping::along_k) {
      const Span depths = span_of_group(params_, tile.batch, params_.k);
      tile.depths = {held_uniform(depths.first), held_uniform(depths.count)};
    }
    return true;
  }

  struct RealRows {
    int group = -1;
    u32 end = 0;
  };

  /// Of the tile that starts at `first`. Any of its rows may be marked -1, which as unsigned fails
  /// the same test as any other bad group.
  TILEWISE_INLINE RealRows real_rows_from(u32 first) const {
    RealRows rows;
#pragma unroll
    for (u32 start = 0; start < spec.m_extent(); start += warp_size) {
      const u32 row = start + lane_index();
      const bool inside = row < spec.m_extent() && first + row < params_.m;
      const u32 group = inside ? params_.group_rows[first + row] : ~0U;
      if (group < params_.groups) rows = {static_cast<int>(group), row + 1};
    }
    return {__reduce_max_sync(all_lanes, rows.group), __reduce_max_sync(all_lanes, rows.end)};
  }

  TILEWISE_INLINE bool find_group(Tile& tile, u32 team_m) const {
    constexpr u32 stride = spec.skips_padding() ? padding_rows : spec.m_extent();
    const RealRows own = real_rows_from(tile.m());
    tile.weights = max(own.group, 0);
    tile.real_m = (own.end + stride - 1) / stride * stride;
    tile.team_shares_b = true;
#pragma unroll 1
    for (u32 i = 0; i < (spec.swap_ab ? team_.columns : team_.rows); ++i) {
      const u32 first = team_m + i * spec.m_extent();
      if (first != tile.m() && real_rows_from(first).group != own.group) tile.team_shares_b = false;
    }
    return own.group >= 0 || !tile.team_shares_b;
  }

  TILEWISE_INLINE Tile in_bands(u32 index) const {
    const TileOrder& order = params_.order;
    const u32 batch = order.per_matrix.divide(index);
    index -= batch * order.per_matrix.value;
    const u32 band = order.per_band.divide(index);
    index -= band * order.per_band.value;
    const Divisor width = band == order.last_band ? order.last_band_width : order.band_width;
    u32 along = width.divide(index);
    const u32 across = band * order.band_width.value + index - along * width.value;
    // Turning round starts the next band on the lines that are freshest in L2.
    if (band % 2 == 1) along = (order.along_rows ? order.rows : order.columns) - 1 - along;
    return order.along_rows ? team_tile(along, across, batch) : team_tile(across, along, batch);
  }

  /// Numbers only the tiles that have real rows, so that they spread evenly whatever the counts.
  TILEWISE_INLINE bool next_masked(Tile& tile) {
    const u32 extent =
        spec.swap_ab ? team_.columns * spec.tile_columns : team_.rows * spec.tile_rows;
    const u32 n_tiles = spec.swap_ab ? params_.order.rows : params_.order.columns;
    for (; group_ < params_.groups; ++group_) {
      const u32 m_tiles = (real_rows(group_) + extent - 1) / extent;
      if (index_ < m_tiles * n_tiles) {
        const u32 n_tile = index_ / m_tiles;
        const u32 m_tile = index_ - n_tile * m_tiles;
        tile = spec.swap_ab ? team_tile(n_tile, m_tile, group_) : team_tile(m_tile, n_tile, group_);
        index_ += team_.count;
        return claim(tile);
      }
      index_ -= m_tiles * n_tiles;
    }
    return false;
  }

  /// The same, but a tile starts wherever its group does.
  TILEWISE_INLINE bool next_unpadded(Tile& tile) {
    const u32 sharers = spec.swap_ab ? team_.columns : team_.rows;
    const auto m_tiles = [&](u32 rows) {
      return ((rows + spec.m_extent() - 1) / spec.m_extent() + sharers - 1) >> sharers / 2;
    };
    GroupIndex::Place place;
    const u32 n_tiles = spec.swap_ab ? params_.order.rows : params_.order.columns;
    if (!groups_.find(params_, index_, n_tiles, m_tiles, place)) return false;
    index_ += team_.count;
    const u32 n_tile = place.m_tiles == 1 ? place.index : place.index / place.m_tiles;
    const u32 m_tile = place.index - n_tile * place.m_tiles;
    tile = spec.swap_ab ? team_tile(n_tile, m_tile, 0) : team_tile(m_tile, n_tile, 0);
    claim(tile);
    tile.weights = place.group;
    tile.real_m = min(place.rows.count - min(tile.m(), place.rows.count), spec.m_extent());
    (spec.swap_ab ? tile.column : tile.row) += place.rows.first;
    return true;
  }

  const Params& params_;
  const Team team_;
  u32 index_;
  u32 group_ = 0;
  GroupIndex groups_;
};

/// Which row of A, and of its scales, makes row `m` of D.
TILEWISE_INLINE u32 row_of_a(const Params& params, u32 m) {
  if constexpr (!spec.gathers) return m;
  return min(static_cast<u32>(params.a_rows[m]), params.last_a_row);
}

/// A gated kernel sees B's halves interleaved, 8 gate columns and then their 8 up columns, so that
/// one thread ends up with both. This gives the column of B at a position along that axis.
TILEWISE_INLINE u32 column_of_b(const Params& params, u32 position) {
  if constexpr (!spec.gated()) return position;
  return position / 16 * 8 + position % 8 + (position / 8 % 2) * params.n;
}

}  // namespace tilewise::kernel
