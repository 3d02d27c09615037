// The main loop: all of a crew's threads copy the steps ahead, and multiply the one that has
// landed.
#pragma once

#include "gemm/chains.cuh"
#include "gemm/mma/operands.cuh"
#include "gemm/scales.cuh"
#include "ptx/mma.cuh"

namespace tilewise::kernel {

/// The warp's FP8 block scales at one place along k.
class BlockScales {
 public:
  TILEWISE_INLINE BlockScales(const Params& params, const Tile& tile, u32 k) {
    if constexpr (spec.scaling != Scaling::block) return;
    // Past an edge, any finite scale will do.
    const auto load = [&](const Scales& scales, u32 batch, u32 index) {
      const u32 k_block = min(k, params.k - 1) / spec.scale_blocks.depth;
      return load_scale(scale_address(scales, batch, index, k_block));
    };
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 8; ++i) {
      const u32 m = tile.row + Crew::row() + i * 8 + lane_index() / 4;
      a_[i] = load(params.a_scales, tile.batch, row_of_a(params, min(m, params.m - 1)));
    }
#pragma unroll
    for (int i = 0; i < b_count; ++i) {
      const u32 own = by_column ? i / 2 * 8 + lane_index() % 4 * 2 + i % 2 : i * run;
      const u32 column = column_of_b(params, tile.column + Crew::column() + own);
      const u32 last = params.n * (spec.gated() ? 2 : 1) - 1;
      b_[i] = load(params.b_scales, tile.weights, min(column, last) / spec.scale_blocks.columns);
    }
  }

  /// Of the first or `second` of the lane's values in a cell.
  TILEWISE_INLINE float of_cell(int row, int column, int second) const {
    if constexpr (spec.scaling != Scaling::block) return 1;
    return a_[row / 8] * b_[by_column ? column / 4 + second : column / run];
  }

 private:
  /// Columns that share a scale.
  static constexpr int run =
      lesser(spec.gated() ? 8 : shape.warp_columns, spec.scale_blocks.columns);
  static constexpr bool by_column = run == 1;
  static constexpr int b_count = shape.warp_columns / (by_column ? 4 : run);

  float a_[shape.warp_rows / 8];
  float b_[b_count];
};

/// What a warp multiplies over 32 bytes of k.
struct Fragments {
  u32 a[shape.warp_rows / 16][4];
  u32 b[shape.warp_columns / 16][4];

  template <int depth>
  TILEWISE_INLINE void read(u32 stage) {
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 16; ++i) Operand<false>::read(a[i], stage, i, depth);
#pragma unroll
    for (int j = 0; j < shape.warp_columns / 16; ++j) Operands::read_b<depth>(b[j], stage, j);
  }

  TILEWISE_INLINE void add_to(Sums& sums) const {
#pragma unroll
    for (int j = 0; j < shape.warp_columns / 16; ++j) {
#pragma unroll
      for (int i = 0; i < shape.warp_rows / 16; ++i) {
        mma<spec.input>(sums[i] + j * 8, a[i], b[j][0], b[j][1]);
        mma<spec.input>(sums[i] + j * 8 + 4, a[i], b[j][2], b[j][3]);
      }
    }
  }
};

/// Adds the products of `count` depths of the warp's slice.
template <int count, int first>
TILEWISE_INLINE void multiply(Sums& sums, u32 stage) {
  static_for<first + count, first>([&](auto depth) {
    Fragments fragments;
    fragments.read<depth.value>(stage);
    fragments.add_to(sums);
  });
}

/// FP8 is summed a scale's depth at a time, and then scaled and added in FP32.
TILEWISE_INLINE void multiply_and_promote(Sums& sums, u32 stage, const Params& params,
                                          const Tile& tile, u32 k) {
  constexpr int bytes = lesser(shape.slice_bytes(), spec.promotion_k());
  static_for<shape.slice_bytes() / bytes>([&](auto round) {
    const BlockScales scales(params, tile,
                             k + Crew::slice() * shape.slice_bytes() + round.value * bytes);
    Sums partial = {};
    multiply<bytes / 32, round.value * bytes / 32>(partial, stage);
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 16; ++i) {
#pragma unroll
      for (int j = 0; j < shape.warp_columns / 2; ++j) {
        const float scale = scales.of_cell(i * 16 + j / 2 % 2 * 8, j / 4 * 8, j % 2);
        sums[i][j] = fmaf(partial[i][j], scale, sums[i][j]);
      }
    }
  });
}

TILEWISE_INLINE void clear(Sums& sums) {
#pragma unroll
  for (auto& strip : sums) {
#pragma unroll
    for (float& sum : strip) sum = 0;
  }
}

using TileChains = Chains<shape.accumulators()>;

/// One tile, over one part of k.
class Mainloop {
 public:
  TILEWISE_INLINE Mainloop(const MmaParams& params, const Tile& tile, u32 part,
                           TileChains::Storage& storage)
      : params_(params),
        tile_(tile),
        first_k_(params.splits.first(part) * spec.tile_k),
        steps_(spec.grouping == Grouping::along_k
                   ? (tile.depths.count + spec.tile_k - 1) / spec.tile_k
                   : params.splits.count(part)),
        operands_(params, tile, first_k_),
        chains_(storage, params.splits) {}

  /// Gives the warp's share of the sums. The ring must be free.
  TILEWISE_INLINE void run(Sums& sums) {
    clear(sums);
    if constexpr (shape.overlaps_steps) {
      run_overlapped(sums);
    } else {
      run_compact(sums);
    }
    if (!spec.promote && steps_ > params_.splits.chain_steps) [[unlikely]]
      chains_.add_to(sums[0]);
  }

 private:
  static constexpr int depths = shape.slice_bytes() / 32;

  /// Filling the ring is part of the one loop, since a short kernel waits for each line of code.
  TILEWISE_INLINE void run_compact(Sums& sums) {
#pragma unroll 1
    for (int step = -lead(); step < steps_; ++step) {
      if (step >= 0) {
        wait_for_step();
        operands_.realign_if_ragged(landed_, lead());
        Crew::sync();
      } else if (step == -lead()) {
        // Here, and not before the loop, so that the addresses are worked out first.
        wait_for_previous_kernel();
        admit_next_kernel();
      }
      if (step + lead() < steps_) operands_.copy(filling_);
      commit_copies();
      if (step >= 0) multiply_step(sums, step);
      advance_copies();
      if (step >= 0) landed_ = after(landed_);
    }
  }

  /// The tensor cores idle while a block's warps branch, so the ring is filled, and chains
  /// are ended, outside the inner loop.
  TILEWISE_INLINE void run_overlapped(Sums& sums) {
    wait_for_previous_kernel();
    admit_next_kernel();
#pragma unroll 1
    for (int step = 0; step < lead(); ++step) {
      operands_.copy_share(step < steps_, filling_);
      commit_copies();
      advance_copies();
    }
#pragma unroll 1
    for (int step = 0; step < steps_;) {
      const int end = min(step + params_.splits.chain_steps, steps_);
      Fragments fragments[2] = {};
#pragma unroll 1
      do {
        multiply_and_copy(sums, fragments, step + lead() < steps_);
      } while (++step < end);
      fragments[1].add_to(sums);
      if (step < steps_) end_chain(sums, step);
    }
  }

  TILEWISE_INLINE int lead() const { return params_.stages - 1; }
  TILEWISE_INLINE u32 after(u32 stage) const {
    stage += params_.stage_bytes;
    return stage == ring_ + params_.stages * params_.stage_bytes ? ring_ : stage;
  }

  TILEWISE_INLINE void wait_for_step() const {
    wait_for_all_copies_but<shape.most_stages - 2, shape.least_stages - 2>(lead() - 1);
  }

  TILEWISE_INLINE void advance_copies() {
    operands_.advance();
    filling_ = after(filling_);
  }

  TILEWISE_INLINE void end_chain(Sums& sums, int step) {
    chains_.set_aside(sums[0], step == params_.splits.chain_steps);
    clear(sums);
    chain_end_ += params_.splits.chain_steps;
  }

  TILEWISE_INLINE void multiply_step(Sums& sums, int step) {
    if constexpr (spec.promote) {
      multiply_and_promote(sums, landed_, params_, tile_, first_k_ + step * spec.tile_k);
    } else {
      if (step == chain_end_) [[unlikely]]
        end_chain(sums, step);
      multiply<depths, 0>(sums, landed_);
    }
  }

  /// A step's last depth is multiplied after the next step's barrier, and the copies go between the
  /// multiplications, so that the tensor cores always have work.
  TILEWISE_INLINE void multiply_and_copy(Sums& sums, Fragments (&fragments)[2], bool copies) {
    wait_for_step();
    Crew::sync();
    static_for<depths>([&](auto depth) {
      fragments[depth.value % 2].template read<depth.value>(landed_);
      operands_.copy_share<depth.value, depths>(copies, filling_);
      fragments[(depth.value + 1) % 2].add_to(sums);
    });
    commit_copies();
    advance_copies();
    landed_ = after(landed_);
  }

  const MmaParams& params_;
  const Tile& tile_;
  const u32 first_k_;
  const int steps_;
  Operands operands_;
  const TileChains chains_;
  const u32 ring_ = __cvta_generic_to_shared(Crew::memory(params_));
  u32 filling_ = ring_;
  u32 landed_ = ring_;
  int chain_end_ = params_.splits.chain_steps;
};

}  // namespace tilewise::kernel
