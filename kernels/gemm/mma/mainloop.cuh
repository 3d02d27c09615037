// The main loop: all of a crew's threads copy the steps ahead, and multiply the one that has
// landed.
#pragma once

#include "gemm/chains.cuh"
#include "gemm/mma/operand.cuh"
#include "ptx/mma.cuh"

namespace tilewise::kernel {

/// The warp's FP8 block scales at one place along k.
class BlockScales {
 public:
  TILEWISE_INLINE BlockScales(const Params& params, const Tile& tile, u32 k) {
    if constexpr (spec.scaling != Scaling::block) return;
    // Past an edge, any finite scale will do.
    const auto load = [&](const Scales& scales, u32 batch, u32 index) {
      return scales.data[batch * scales.batch_stride + index * scales.stride +
                         min(k, params.k - 1) / scale_block * scales.k_stride];
    };
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 8; ++i) {
      const u32 m = tile.row + Crew::row() + i * 8 + lane_index() / 4;
      a_[i] = load(params.a_scales, tile.batch, min(m, params.m - 1));
    }
#pragma unroll
    for (int i = 0; i < shape.warp_columns / run; ++i) {
      const u32 column = column_of_b(params, tile.column + Crew::column() + i * run);
      const u32 last = params.n * (spec.gated() ? 2 : 1) - 1;
      b_[i] = load(params.b_scales, tile.weights, min(column, last) / scale_block);
    }
  }

  TILEWISE_INLINE float of_cell(int row, int column) const {
    return spec.scaling == Scaling::block ? a_[row / 8] * b_[column / run] : 1;
  }

 private:
  /// Columns that share a scale.
  static constexpr int run = spec.gated() ? 8 : shape.warp_columns;
  static_assert(spec.scaling != Scaling::block || run <= scale_block);

  float a_[shape.warp_rows / 8];
  float b_[shape.warp_columns / run];
};

/// What a warp multiplies over 32 bytes of k.
struct Fragments {
  u32 a[shape.warp_rows / 16][4];
  u32 b[shape.warp_columns / 16][4];

  TILEWISE_INLINE void read(u32 stage, int depth) {
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 16; ++i) Operand<false>::read(a[i], stage, i, depth);
#pragma unroll
    for (int j = 0; j < shape.warp_columns / 16; ++j) Operand<true>::read(b[j], stage, j, depth);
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
template <int count>
TILEWISE_INLINE void multiply(Sums& sums, u32 stage, int first) {
#pragma unroll
  for (int depth = first; depth < first + count; ++depth) {
    Fragments fragments;
    fragments.read(stage, depth);
    fragments.add_to(sums);
  }
}

/// FP8 is summed a scale's depth at a time, and then scaled and added in FP32.
TILEWISE_INLINE void multiply_and_promote(Sums& sums, u32 stage, const Params& params,
                                          const Tile& tile, u32 k) {
  constexpr int bytes = shape.slice_bytes() < scale_block ? shape.slice_bytes() : scale_block;
  static_for<shape.slice_bytes() / bytes>([&](auto round) {
    const BlockScales scales(params, tile,
                             k + Crew::slice() * shape.slice_bytes() + round.value * bytes);
    Sums partial = {};
    multiply<bytes / 32>(partial, stage, round.value * bytes / 32);
#pragma unroll
    for (int i = 0; i < shape.warp_rows / 16; ++i) {
#pragma unroll
      for (int j = 0; j < shape.warp_columns / 2; ++j) {
        const float scale = scales.of_cell(i * 16 + j / 2 % 2 * 8, j / 4 * 8);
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
        steps_(params.splits.count(part)),
        operands_{{params, tile, first_k_}, {params, tile, first_k_}},
        chains_(storage, params.splits) {}

  /// Gives the warp's share of the sums. The ring must be free.
  TILEWISE_INLINE void run(Sums& sums) {
    clear(sums);
    // Filling the ring is part of the one loop, since a short kernel waits for each line of code.
#pragma unroll 1
    for (int step = -lead(); step < steps_; ++step) {
      if (step >= 0) {
        wait_for_all_copies_but<most_mma_stages - 2>(lead() - 1);
        operands_.realign_if_ragged(landed_, lead());
        Crew::sync();
      } else if (step == -lead()) {
        // Here, and not before the loop, so that the addresses are worked out first.
        wait_for_previous_kernel();
        admit_next_kernel();
      }
      const bool copies = step + lead() < steps_;
      if (shape.overlaps_steps && step >= 0) {
        multiply_and_copy(sums, step, copies);
      } else {
        if (copies) operands_.copy(filling_);
        commit_copies();
        if (step >= 0) multiply_step(sums, step);
      }
      operands_.advance();
      filling_ = after(filling_);
      if (step >= 0) landed_ = after(landed_);
    }
    if constexpr (shape.overlaps_steps) fragments_[1].add_to(sums);
    if (!spec.promote && steps_ > params_.splits.chain_steps) [[unlikely]]
      chains_.add_to(sums[0]);
  }

 private:
  static constexpr int depths = shape.slice_bytes() / 32;

  TILEWISE_INLINE int lead() const { return params_.stages - 1; }
  TILEWISE_INLINE u32 after(u32 stage) const {
    stage += params_.stage_bytes;
    return stage == ring_ + params_.stages * params_.stage_bytes ? ring_ : stage;
  }

  TILEWISE_INLINE void end_chain_if_due(Sums& sums, int step) {
    if (step != chain_end_) [[likely]]
      return;
    chains_.set_aside(sums[0], step == params_.splits.chain_steps);
    clear(sums);
    chain_end_ += params_.splits.chain_steps;
  }

  TILEWISE_INLINE void multiply_step(Sums& sums, int step) {
    if constexpr (spec.promote) {
      multiply_and_promote(sums, landed_, params_, tile_, first_k_ + step * spec.tile_k);
    } else {
      end_chain_if_due(sums, step);
      multiply<depths>(sums, landed_, 0);
    }
  }

  /// A step's last depth is multiplied after the next step's barrier, and the copies go between the
  /// multiplications, so that the tensor cores always have work.
  TILEWISE_INLINE void multiply_and_copy(Sums& sums, int step, bool copies) {
    static_for<depths>([&](auto depth) {
      fragments_[depth.value % 2].read(landed_, depth.value);
      operands_.copy_share<depth.value, depths>(copies, filling_);
      fragments_[(depth.value + 1) % 2].add_to(sums);
      if (depth.value == 0) end_chain_if_due(sums, step);
    });
    commit_copies();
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
  Fragments fragments_[2] = {};
};

}  // namespace tilewise::kernel
