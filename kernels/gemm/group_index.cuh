// Finds a tile among unpadded groups, from nothing but where each group ends.
//
// The tiles with real rows are numbered group by group. Each lane counts those of a run of groups,
// once, so a search takes one vote among the runs and one within a run.
#pragma once

#include "ptx/thread.cuh"

namespace tilewise::kernel {

struct Span {
  u32 first;
  u32 count;
};

/// Of rows, or along k. Ends that are out of order or range are cut to fit.
TILEWISE_INLINE Span span_of_group(const Params& params, u32 group, u32 limit) {
  const auto end_of = [&](u32 one) {
    const u32 end = one < params.groups ? max(params.group_rows[one], 0) : 0;
    return min(end, limit);
  };
  const u32 first = end_of(group - 1);
  return {first, max(end_of(group), first) - first};
}

class GroupIndex {
 public:
  struct Place {
    u32 group;
    Span rows;
    u32 m_tiles;  // in the group
    u32 index;    // among the group's tiles
  };

  /// `m_tiles(rows)` counts a group's tiles along m. There are `n_tiles` times as many.
  template <typename Count>
  TILEWISE_INLINE bool find(const Params& params, u32 index, u32 n_tiles, Count m_tiles,
                            Place& place) {
    const u32 run = (params.groups + warp_size - 1) / warp_size;
    if (!is_counted_) {
      is_counted_ = true;
      through_run_ = running_sum(tiles_in_run(params, run, m_tiles)) * n_tiles;
    }
    const u32 earlier_runs = __popc(__ballot_sync(all_lanes, through_run_ <= index));
    if (earlier_runs == warp_size) return false;
    if (earlier_runs != 0) index -= __shfl_sync(all_lanes, through_run_, earlier_runs - 1);
#pragma unroll 1
    for (u32 first = earlier_runs * run; first < params.groups; first += warp_size) {
      const Span rows = span_of_group(params, first + lane_index(), params.m);
      const u32 own = m_tiles(rows.count);
      const u32 through = running_sum(own) * n_tiles;
      const u32 owner = __popc(__ballot_sync(all_lanes, through <= index));
      if (owner < warp_size) {
        const auto of_owner = [&](u32 value) { return __shfl_sync(all_lanes, value, owner); };
        place = {first + owner,
                 {of_owner(rows.first), of_owner(rows.count)},
                 of_owner(own),
                 index - of_owner(through - own * n_tiles)};
        return true;
      }
      index -= __shfl_sync(all_lanes, through, warp_size - 1);
    }
    return false;
  }

 private:
  /// The loads go eight at a time, since a short kernel waits for each trip.
  template <typename Count>
  static TILEWISE_INLINE u32 tiles_in_run(const Params& params, u32 run, Count m_tiles) {
    constexpr u32 in_flight = 8;
    u32 tiles = 0;
#pragma unroll 1
    for (u32 first = 0; first < run; first += in_flight) {
#pragma unroll
      for (u32 i = 0; i < in_flight; ++i) {
        const u32 rows = span_of_group(params, lane_index() * run + first + i, params.m).count;
        tiles += first + i < run ? m_tiles(rows) : 0;
      }
    }
    return tiles;
  }

  static TILEWISE_INLINE u32 running_sum(u32 value) {
#pragma unroll
    for (u32 distance = 1; distance < warp_size; distance *= 2) {
      const u32 before = __shfl_up_sync(all_lanes, value, distance);
      if (lane_index() >= distance) value += before;
    }
    return value;
  }

  bool is_counted_ = false;
  u32 through_run_ = 0;  // the tiles of this lane's run and all before it
};

}  // namespace tilewise::kernel
