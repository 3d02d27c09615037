// Adds up a tile whose k was split across a cluster, with no workspace and no second launch.
//
// A warp's pieces are dealt round the splits. It pushes those that it doesn't own into the shared
// memory of the same warp in the owning block, and adds what it is sent to the rest. The order of
// the additions is fixed, so the result is the same on every run.
#pragma once

#include "gemm/direct_store.cuh"
#include "gemm/hopper/mainloop.cuh"

namespace tilewise::kernel {

constexpr int pieces_per_row = spec.tile_columns / spec.piece_columns();
constexpr int piece_sums = spec.piece_columns() / 2;  // a lane

/// A warp's pieces are numbered along its rows, block after block.
TILEWISE_INLINE const float* sums_of_piece(const Sums& sums, int piece) {
  return sums[piece / pieces_per_row] + piece % pieces_per_row * piece_sums;
}

class Reduction {
 public:
  TILEWISE_INLINE Reduction(const HopperParams& params, Shared shared, u32 warp)
      : params_(params),
        shared_(shared),
        warp_(warp),
        own_remainder_(held_uniform(own_remainder(warp))),
        place_(held_uniform(place_in_team(params))) {}

  static TILEWISE_INLINE void prepare_barrier(Shared shared, u32 warp) {
    const u32 owned = (pieces + splits - 1 - own_remainder(warp)) / splits;
    shared.sums_arrived(warp).init(1);
    shared.sums_arrived(warp).arrive_expecting(owned * (splits - 1) * spec.piece_bytes());
  }

  TILEWISE_INLINE void scatter(const Sums& sums) const {
    if (params_.scratch_offset == barrier_bytes) {
      // A large tile's slots lie over the ring, which every split must have finished with.
      if (lane_index() < splits) shared_.rings_drained().arrive_in_block(rank_of(lane_index()));
      shared_.rings_drained().wait(0);
    }
#pragma unroll
    for (int remainder = 0; remainder < splits && remainder < pieces; ++remainder) {
      if (remainder == own_remainder_) continue;
      const u32 rank = rank_of((warp_ * pieces + remainder) % splits);
      const u32 sender = (own_remainder_ + splits - 1 - remainder) % splits;
      const u32 slots = in_block(rank, first_slot(sender));
      const Barrier arrived{in_block(rank, shared_.sums_arrived(warp_).address)};
#pragma unroll
      for (int piece = remainder; piece < pieces; piece += splits) {
#pragma unroll
        for (int i = 0; i < piece_sums; i += 4) {
          const float* own = sums_of_piece(sums, piece) + i;
          send_float4(slots + offset_in_slots(piece, i), arrived, {own[0], own[1], own[2], own[3]});
        }
      }
    }
  }

  TILEWISE_INLINE void gather_and_store(const Sums& sums, const Epilogue& epilogue,
                                        const Tile& tile, u32 warp_row) const {
    shared_.sums_arrived(warp_).wait_for_cluster(0);
    // Registers can't be indexed at run time, so each remainder has its own code.
#pragma unroll
    for (int remainder = 0; remainder < splits && remainder < pieces; ++remainder) {
      if (remainder != own_remainder_) continue;
#pragma unroll
      for (int piece = remainder; piece < pieces; piece += splits) {
        float total[piece_sums];
#pragma unroll
        for (int i = 0; i < piece_sums; i += 4)
          add_up(total + i, sums_of_piece(sums, piece) + i, offset_in_slots(piece, i));
        store_rows<spec.piece_columns()>(
            params_, epilogue, tile, total,
            tile.row + warp_row + piece / pieces_per_row * block_rows,
            tile.column + piece % pieces_per_row * spec.piece_columns());
      }
    }
  }

 private:
  static constexpr int splits = spec.split_k;
  static constexpr int pieces = spec.warp_pieces();

  /// A warp's pieces with the same remainder modulo the splits have the same owner.
  static TILEWISE_INLINE u32 own_remainder(u32 warp) {
    return (split_index() + splits - warp * pieces % splits) % splits;
  }

  TILEWISE_INLINE u32 rank_of(u32 split) const { return split * params_.team_size + place_; }

  /// Where this lane's first sums from a sender go. Senders are numbered from the split after the
  /// owner.
  TILEWISE_INLINE u32 first_slot(u32 sender) const {
    return shared_.at(params_.scratch_offset) + warp_ * spec.warp_reduction_bytes() +
           sender * spec.piece_bytes() + lane_index() * 16;
  }

  static constexpr u32 offset_in_slots(int piece, int sum) {
    return piece / splits * (splits - 1) * spec.piece_bytes() + sum * 4 * warp_size;
  }

  TILEWISE_INLINE void add_up(float* total, const float* own, u32 offset) const {
    float4 sum{own[0], own[1], own[2], own[3]};
#pragma unroll
    for (int sender = 0; sender < splits - 1; ++sender) {
      const float4 part = load_float4(first_slot(sender) + offset);
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    total[0] = sum.x;
    total[1] = sum.y;
    total[2] = sum.z;
    total[3] = sum.w;
  }

  const HopperParams& params_;
  const Shared shared_;
  const u32 warp_;
  const u32 own_remainder_;
  const u32 place_;
};

}  // namespace tilewise::kernel
