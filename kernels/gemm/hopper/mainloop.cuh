// The main loop: a consumer warpgroup multiplies a tile's stages as they arrive.
#pragma once

#include "gemm/chains.cuh"
#include "gemm/hopper/block_scales.cuh"
#include "gemm/hopper/packed_rows.cuh"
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
        steps_(spec.promote ? held_uniform(Steps::of_block(params).count)
                            : Steps::of_block(params).count),
        first_row_(first_row),
        rank_to_tell_(held_uniform(first_rank_of_team(params)) + lane_index()),
        scale_places_(warp_row()),
        left_(Descriptor::at(ring_.left() + first_row * line_bytes)),
        right_(Descriptor::at(ring_.right())) {}

  /// Comes first for each tile.
  TILEWISE_INLINE void take(const Tile& tile) { steps_ = Steps{0, steps_}.count_for(tile); }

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

  TILEWISE_INLINE u32 warp_row() const { return first_row_ + threadIdx.x / warp_size % 4 * 16; }

  /// Of 32 bytes of k, the `part`th of a slab's four.
  TILEWISE_INLINE Descriptor right_at(int slab, int part, int first_column = 0) const {
    return right_.advanced(ring_.stage, spec.stage_bytes()) +
           (slab * spec.right_slab_bytes() + first_column * line_bytes +
            part * (spec.right_k_major ? 32 : 16 * line_bytes));
  }

  template <int count>
  TILEWISE_INLINE void issue(float (&sums)[count], int block, int slab, int part, bool add,
                             int first_column = 0) const {
    const Descriptor left = left_.advanced(ring_.stage, spec.stage_bytes());
    wgmma<spec.left_k_major, spec.right_k_major>(
        sums,
        left + (slab * spec.left_slab_bytes() + block * block_rows * line_bytes +
                part * (spec.left_k_major ? 32 : 16 * line_bytes)),
        right_at(slab, part, first_column), add);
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

  /// A step goes in two groups or more. Once the first is queued, waiting for the step before costs
  /// the tensor cores nothing, and `free_last` frees its stage without waiting for this one to end.
  template <typename Free>
  TILEWISE_INLINE void issue_step(Sums& sums, bool add, Free free_last) const {
    constexpr int leading_parts = 2;
    issue_group<0, leading_parts>(sums, add);
    wgmma_wait<1>();
    free_last();
    issue_group<leading_parts, spec.slabs() * 4>(sums, true);
  }

  /// The same for packed weights. Each group is unpacked while the one before is multiplied, and
  /// each slab is read while the one before is unpacked.
  template <typename Free>
  TILEWISE_INLINE void unpack_step(Sums& sums, bool add, Free free_last) const {
    constexpr int parts = spec.unpacked_parts();
    PackedRows rows[spec.slabs()][spec.blocks()];
    const auto read = [&](int slab) {
#pragma unroll
      for (int block = 0; block < spec.blocks(); ++block) {
        if (slab > 0) rows[slab][block] = rows[slab - 1][block];
        rows[slab][block].load(params_, ring_, slab, warp_row() + block * block_rows, slab > 0);
      }
    };
    read(0);
    static_for<spec.slabs() * 4 / parts>([&](auto group) {
      constexpr int slab = group.value * parts / 4;
      constexpr int first = group.value * parts % 4;
      if constexpr (first + parts == 4 && slab + 1 < spec.slabs()) read(slab + 1);
      u32 cells[parts * spec.blocks()][4];
      static_for<parts * spec.blocks()>([&](auto i) {
        rows[slab][i.value % spec.blocks()].template unpack<first + i.value / spec.blocks()>(
            cells[i.value]);
        pin(cells[i.value]);
      });
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < parts * spec.blocks(); ++i) {
        wgmma(sums[i % spec.blocks()], cells[i], right_at(slab, first + i / spec.blocks()),
              add || group.value > 0 || i >= spec.blocks());
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (group.value == 0) free_last();
    });
  }

  template <typename Meanwhile>
  TILEWISE_INLINE void multiply_in_place(Sums& sums, Meanwhile meanwhile) {
#pragma unroll 1
    for (u32 step = 0;;) {
      const u32 end = min(step + params_.splits.chain_steps, steps_);
#pragma unroll 1
      for (bool add = false; step < end; ++step, ring_.advance(), add = true) {
        ring_.wait_until_full();
        const auto free_last = [&] {
          if (step > 0) release(busy_stage_);
          busy_stage_ = ring_.stage;
        };
        if constexpr (spec.packed()) {
          unpack_step(sums, add, free_last);
        } else {
          issue_step(sums, add, free_last);
        }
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

  /// FP8 goes in *rounds*, each of one wgmma's rows and columns, and `promotion_k` deep.
  static constexpr int patches = spec.blocks() * spec.tile_columns / spec.wgmma_columns();
  static constexpr int rounds = spec.tile_k / spec.promotion_k() * patches;

  template <int index>
  struct Round {
    static constexpr int depth = index / patches * spec.promotion_k();
    static constexpr int block = index % patches * spec.wgmma_columns() / spec.tile_columns;
    static constexpr int column = index % patches * spec.wgmma_columns() % spec.tile_columns;
  };

  struct Partial {
    float sums[spec.wgmma_columns() / 2];
    float2 of_weights = {1, 1};  // packed ones' factors
    PartialScales scales;
  };

  template <int index>
  TILEWISE_INLINE void read_scales(Partial& partial) const {
    using This = Round<index>;
    partial.scales = {params_, ring_, scale_places_, This::depth, This::block, partial.of_weights};
  }

  template <int index>
  TILEWISE_INLINE void issue_round(Partial& partial) const {
    using This = Round<index>;
    constexpr int slab = This::depth / spec.slab_k();
    constexpr int first = This::depth % spec.slab_k() / 32;
    constexpr int parts = (spec.promotion_k() + 31) / 32;
    u32 cells[parts][4];
    if constexpr (spec.packed()) {
      PackedRows rows;
      rows.load(params_, ring_, slab, warp_row() + This::block * block_rows);
      partial.of_weights = rows.factors_at(This::depth % spec.slab_k());
      static_for<parts>([&](auto part) {
        u32(&own)[4] = cells[part.value];
        rows.template unpack<first + part.value>(own);
        // A group of 16 is half a wgmma deep, so the other half is left out.
        constexpr int other = 2 - This::depth / 8 % 4;
        if (spec.promotion_k() == 16) own[other] = own[other + 1] = 0;
        pin(own);
      });
    }
    if constexpr (PartialScales::reads_early) read_scales<index>(partial);
    wgmma_begin();
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      if constexpr (spec.packed()) {
        wgmma(partial.sums, cells[part], right_at(slab, first + part), part > 0);
      } else {
        issue(partial.sums, This::block, slab, first + part, part > 0, This::column);
      }
    }
    wgmma_commit();
  }

  /// ptxas takes two rounds' `partial * scale + 0` for one value, though a wgmma lies between them.
  /// So each patch starts from a zero of its own, which ptxas can't see through.
  template <int patch>
  TILEWISE_INLINE void clear(Sums& sums) const {
    using This = Round<patch>;
    const float zero = patch == 0 ? 0 : __uint_as_float(steps_ >> (31 - patch));
#pragma unroll
    for (int i = 0; i < spec.wgmma_columns() / 2; ++i)
      sums[This::block][This::column / 2 + i] = zero;
  }

  /// Waits for the round, and adds it to the totals. `meanwhile` runs before the wait.
  template <int index, typename Meanwhile>
  TILEWISE_INLINE void add_round(Sums& sums, Partial& partial, Meanwhile meanwhile) const {
    using This = Round<index>;
    if constexpr (!PartialScales::reads_early) read_scales<index>(partial);
    __syncwarp();
    meanwhile();
    wgmma_wait<0>();
    pin(partial.sums);
    if (index + 1 == rounds && !PartialScales::reads_late) release(ring_.stage);
    float* const totals = sums[This::block] + This::column / 2;
#pragma unroll
    for (int i = 0; i < spec.wgmma_columns() / 2; i += 2) {
      const float2 scale = partial.scales.of_cell(This::column + i / 4 * 8, i / 2 % 2);
      totals[i] = fmaf(partial.sums[i], scale.x, totals[i]);
      totals[i + 1] = fmaf(partial.sums[i + 1], scale.y, totals[i + 1]);
    }
    if constexpr (index + 1 == rounds && PartialScales::reads_late) {
      __syncwarp();
      release(ring_.stage);
    }
  }

  /// FP8 tensor cores keep only about 14 bits of a running sum. So each round is summed on its own,
  /// and then scaled and added in FP32 while another consumer has the tensor cores.
  ///
  /// That adding takes nearly all of the other's turn. So all else, even the loop's own branch and
  /// the wait for the next stage, happens while this consumer's round runs.
  template <typename Meanwhile>
  TILEWISE_INLINE void multiply_and_promote(Sums& sums, Meanwhile meanwhile) {
    // A small tile waits for memory instead, and must free its stage at once.
    constexpr bool looks_ahead = spec.wgmma_columns() >= 64;
    const auto nothing = [] {};
    static_for<patches>([&](auto patch) { clear<patch.value>(sums); });
    Partial partial;
    ring_.wait_until_full();
    issue_round<0>(partial);
#pragma unroll 1
    for (u32 step = 1;; ++step) {
      meanwhile(step == steps_);
      static_for<rounds - 1>([&](auto round) {
        add_round<round.value>(sums, partial, nothing);
        issue_round<round.value + 1>(partial);
      });
      if (step == steps_) break;
      Ring next = ring_;
      next.advance();
      add_round<rounds - 1>(sums, partial, [&] {
        if (looks_ahead) next.wait_until_full();
      });
      ring_ = next;
      if (!looks_ahead) ring_.wait_until_full();
      issue_round<0>(partial);
    }
    add_round<rounds - 1>(sums, partial, nothing);
    ring_.advance();
  }

  const HopperParams& params_;
  const TileChains chains_;
  Ring ring_;
  u32 busy_stage_ = 0;
  u32 steps_;
  const u32 first_row_;
  const u32 rank_to_tell_;
  const PartialScales::Places scale_places_;
  const Descriptor left_;  // of the first stage
  const Descriptor right_;
};

}  // namespace tilewise::kernel
