// The main loop: a consumer warpgroup multiplies a tile's stages as they arrive.
#pragma once

#include "gemm/chains.cuh"
#include "gemm/hopper/block_scales.cuh"
#include "ptx/wgmma.cuh"

namespace tilewise::kernel {

using BlockSums = float[spec.tile_columns / 2];
using Sums = BlockSums[spec.blocks()];

using TileChains = Chains<spec.accumulators()>;

class Mainloop {
 public:
  /// `first_row` is where this consumer's rows start in the tile.
  TILEWISE_INLINE Mainloop(const HopperParams& params, Shared shared, u32 first_row,
                           TileChains::Storage& storage)
      : params_(params),
        chains_(storage, params.splits),
        ring_{shared, params.stages},
        steps_(Steps::of_block(params).count),
        first_row_(first_row),
        rank_to_tell_(held_uniform(first_rank_of_team(params)) + lane_index()),
        left_(Descriptor::at(ring_.left() + first_row * line_bytes)),
        right_(Descriptor::at(ring_.right())) {}

  /// Passes over a tile that the other consumer multiplies.
  TILEWISE_INLINE void skip_tile() { ring_.skip(steps_); }

  /// Frees a tile's stages as they arrive, for a consumer whose rows are all padding.
  template <typename Meanwhile>
  TILEWISE_INLINE void idle(Meanwhile meanwhile) {
#pragma unroll 1
    for (u32 step = 0; step < steps_; ++step, ring_.advance()) {
      ring_.wait_until_full();
      meanwhile(step + 1 == steps_);
      release(ring_.stage);
    }
  }

  /// Issues all of a tile's steps. `meanwhile(last)` is called once a step, while the tensor cores
  /// are busy.
  template <typename Meanwhile>
  TILEWISE_INLINE void start(Sums& sums, Meanwhile meanwhile) {
    if constexpr (spec.promote) {
      multiply_and_promote(sums, meanwhile);
    } else {
      multiply_in_place(sums, meanwhile);
    }
  }

  /// Waits for the last step, after which the sums may be read.
  TILEWISE_INLINE void finish(Sums& sums) const {
    if constexpr (spec.promote) return;
    wgmma_wait<0>();
    release(busy_stage_);
#pragma unroll
    for (BlockSums& block : sums) pin(block);
    if (joins_chains_late && steps_ > params_.splits.chain_steps) [[unlikely]]
      chains_.add_to(sums[0]);
  }

 private:
  /// The chains can be added up in the loop or after it. With either for all, ptxas spills in some.
  static constexpr bool joins_chains_late = spec.staged_store && !spec.persistent;

  /// Multiplies 32 bytes of k, the `part`th of a slab's four.
  TILEWISE_INLINE void issue(BlockSums& sums, int block, int slab, int part, bool add) const {
    const Descriptor left = left_.advanced(ring_.stage, spec.stage_bytes());
    const Descriptor right = right_.advanced(ring_.stage, spec.stage_bytes());
    wgmma<spec.left_k_major, spec.right_k_major>(
        sums,
        left + (slab * spec.left_slab_bytes() + block * block_rows * line_bytes +
                part * (spec.left_k_major ? 32 : 16 * line_bytes)),
        right +
            (slab * spec.right_slab_bytes() + part * (spec.right_k_major ? 32 : 16 * line_bytes)),
        add);
  }

  template <int first_part, int end_part>
  TILEWISE_INLINE void issue_group(Sums& sums, bool add) const {
    wgmma_begin();
#pragma unroll
    for (int part = first_part; part < end_part; ++part) {
#pragma unroll
      for (int block = 0; block < spec.blocks(); ++block) {
        issue(sums[block], block, part / 4, part % 4, add || part > first_part);
      }
    }
    wgmma_commit();
  }

  /// Any block of the team may be the one that refills the stage, so each is told.
  TILEWISE_INLINE void release(u32 stage) const {
    if (lane_index() < params_.team_size) {
      ring_.shared.stage_empty(stage).arrive_in_block(rank_to_tell_);
    }
  }

  template <typename Meanwhile>
  TILEWISE_INLINE void multiply_in_place(Sums& sums, Meanwhile meanwhile) {
    // A step goes in two groups. Once the first is queued, waiting for the step before costs the
    // tensor cores nothing, and its stage is freed without waiting for this one to end.
    constexpr int leading_parts = 2;
#pragma unroll 1
    for (u32 step = 0;;) {
      const u32 end = min(step + params_.splits.chain_steps, steps_);
#pragma unroll 1
      for (bool add = false; step < end; ++step, ring_.advance(), add = true) {
        ring_.wait_until_full();
        issue_group<0, leading_parts>(sums, add);
        wgmma_wait<1>();
        if (step > 0) release(busy_stage_);
        busy_stage_ = ring_.stage;
        issue_group<leading_parts, spec.slabs() * 4>(sums, true);
        meanwhile(step + 1 == steps_);
      }
      if (joins_chains_late ? step == steps_ : steps_ <= params_.splits.chain_steps) [[likely]]
        return;
      wgmma_wait<0>();
#pragma unroll
      for (BlockSums& block : sums) pin(block);
      if (!joins_chains_late && step == steps_) return chains_.add_to(sums[0]);
      chains_.set_aside(sums[0], step == params_.splits.chain_steps);
    }
  }

  /// FP8 tensor cores keep only about 14 bits of a running sum. So each slab is summed on its own,
  /// and then scaled and added in FP32 while another consumer has the tensor cores.
  template <typename Meanwhile>
  TILEWISE_INLINE void multiply_and_promote(Sums& sums, Meanwhile meanwhile) {
#pragma unroll
    for (BlockSums& block : sums) {
#pragma unroll
      for (float& sum : block) sum = 0;
    }
    constexpr int rounds = spec.slabs() * spec.blocks();
    constexpr bool scales_read_late = spec.scaling == Scaling::block && spec.swap_ab;
    const u32 warp_row = first_row_ + threadIdx.x / warp_size % 4 * 16;
#pragma unroll 1
    for (u32 step = 0; step < steps_; ++step, ring_.advance()) {
      ring_.wait_until_full();
#pragma unroll
      for (int round = 0; round < rounds; ++round) {
        const int slab = round / spec.blocks();
        const int block = round % spec.blocks();
        BlockSums partial;
        wgmma_begin();
#pragma unroll
        for (int part = 0; part < 4; ++part) issue(partial, block, slab, part, part > 0);
        wgmma_commit();
        const SlabScales scales(params_, ring_, slab, warp_row + block * block_rows);
        __syncwarp();
        if (round == 0) meanwhile(step + 1 == steps_);
        wgmma_wait<0>();
        pin(partial);
        if (round + 1 == rounds && !scales_read_late) release(ring_.stage);
#pragma unroll
        for (int i = 0; i < spec.tile_columns / 2; i += 2) {
          const float2 scale = scales.of_cell(i / 4 * 8, i / 2 % 2);
          sums[block][i] = fmaf(partial[i], scale.x, sums[block][i]);
          sums[block][i + 1] = fmaf(partial[i + 1], scale.y, sums[block][i + 1]);
        }
      }
      if constexpr (scales_read_late) {
        __syncwarp();
        release(ring_.stage);
      }
    }
  }

  const HopperParams& params_;
  const TileChains chains_;
  Ring ring_;
  u32 busy_stage_ = 0;
  const u32 steps_;
  const u32 first_row_;
  const u32 rank_to_tell_;
  const Descriptor left_;  // of the first stage
  const Descriptor right_;
};

}  // namespace tilewise::kernel
