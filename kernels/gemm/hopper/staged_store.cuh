// Stores a consumer's 16-bit results through shared memory and TMA, a 64 × 64 chunk at a time.
//
// Where registers allow, a finished tile is only rounded and held, at half its size. Its chunks
// then leave one by one while the next tile is multiplied, so the tensor cores hardly stop.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/hopper/mainloop.cuh"
#include "ptx/tma.cuh"

namespace tilewise::kernel {

class StagedStore {
 public:
  TILEWISE_INLINE StagedStore(const HopperParams& params, Shared shared, u32 warp, u32 first_row)
      : params_(params),
        shared_(shared),
        consumer_(warp / 4),
        warp_(warp % 4),
        first_row_(first_row) {}

  TILEWISE_INLINE void prefetch_maps() const {
    if (!elect_one()) return;
    if (spec.output_columns() >= chunk_columns) prefetch_map(params_.chunk_map);
    if (spec.output_columns() % chunk_columns != 0) prefetch_map(params_.last_chunk_map);
  }

  /// Takes over a finished tile. After the block's `last`, the ring is free to stage it all at
  /// once.
  TILEWISE_INLINE void store(const Sums& sums, const Epilogue& epilogue, const Tile& tile,
                             bool last) {
    if constexpr (spec.deferred_store()) flush(false);
    row_ = tile.row + first_row_;
    column_ = tile.column / fold;
    batch_ = tile.batch;
    end_of_real_m_ = tile.m() + min(tile.real_m, spec.m_extent());
    if constexpr (spec.deferred_store()) {
      // The tensor cores idle meanwhile, so the commonest case is spared its multiplications.
      if (is_plain && params_.alpha == 1) {
        hold(sums, epilogue.with_alpha_one());
      } else {
        hold(sums, epilogue);
      }
    }
    const bool in_ring = last && !spec.pingpong;
    if (in_ring) sync_threads(all_consumers_barrier, spec.consumers * warpgroup_size);
    if constexpr (spec.deferred_store()) {
      if (last) flush(true);
    } else {
      static_for<spec.chunks()>([&](auto chunk) {
        const Strip strip = strip_of(chunk, sums, epilogue);
        send(chunk, in_ring,
             [&](int column, int lower) { return strip.rounded(column * fold, lower); });
      });
    }
  }

  /// Takes the place of `store` for a consumer that has no real rows in the tile.
  TILEWISE_INLINE void store_nothing(bool last) {
    if constexpr (spec.deferred_store()) flush(false);
    if (last && !spec.pingpong)
      sync_threads(all_consumers_barrier, spec.consumers * warpgroup_size);
  }

  /// Sends the next held chunk, if there is one.
  TILEWISE_INLINE void send_held(bool in_ring = false) {
    if (!spec.deferred_store() || next_chunk_ == spec.chunks()) return;
    static_for<spec.deferred_store() ? spec.chunks() : 0>([&](auto chunk) {
      if (next_chunk_ != chunk.value) return;
      const u32* held = held_ + Chunk<chunk.value>::first_held;
      send(chunk, in_ring, [&](int column, int lower) { return held[column / 4 + lower]; });
    });
    ++next_chunk_;
  }

  /// Shared memory must outlive TMA's reads of it.
  static TILEWISE_INLINE void finish() { wait_for_store_reads<0>(); }

 private:
  static constexpr int fold = spec.tile_columns / spec.output_columns();
  static constexpr int cells_per_block = spec.output_columns() / 4;
  static constexpr int chunks_per_block = spec.chunks() / spec.blocks();
  static constexpr bool is_plain = spec.scaling == Scaling::none && !spec.bias && !spec.adds_c &&
                                   spec.activation == Activation::none;

  template <int index>
  struct Chunk {
    static constexpr int block = index / chunks_per_block;
    static constexpr int first = index % chunks_per_block * chunk_columns;
    static constexpr int rest = spec.output_columns() - first;
    static constexpr int width = rest < chunk_columns ? rest : chunk_columns;
    static constexpr int first_held = block * cells_per_block + first / 4;
  };

  template <int index>
  TILEWISE_INLINE Strip strip_of(Index<index>, const Sums& sums, const Epilogue& epilogue) const {
    using Part = Chunk<index>;
    return {epilogue, sums[Part::block] + Part::first * fold / 2,
            row_ + Part::block * block_rows + warp_in_group() * 16, (column_ + Part::first) * fold};
  }

  static TILEWISE_INLINE u32 warp_in_group() { return threadIdx.x / warp_size % 4; }
  TILEWISE_INLINE void sync_group() const {
    sync_threads(first_consumer_barrier + consumer_, warpgroup_size);
  }

  TILEWISE_INLINE void hold(const Sums& sums, const Epilogue& epilogue) {
    static_for<spec.chunks()>([&](auto chunk) {
      using Part = Chunk<chunk.value>;
      const Strip strip = strip_of(chunk, sums, epilogue);
#pragma unroll
      for (int i = 0; i < Part::width / 4; ++i)
        held_[Part::first_held + i] = strip.rounded(i / 2 * 8 * fold, i % 2);
    });
    next_chunk_ = 0;
  }

  TILEWISE_INLINE void flush(bool in_ring) {
#pragma unroll 1
    while (next_chunk_ < spec.chunks()) send_held(in_ring);
  }

  TILEWISE_INLINE u32 acquire_buffer(int chunk, bool in_ring) {
    if (in_ring) {
      return shared_.at(barrier_bytes + (consumer_ * spec.chunks() + chunk) * chunk_bytes);
    }
    if (warp_ == 0) {
      if (params_.staging_buffers == 1) {
        wait_for_store_reads<0>();
      } else if (params_.staging_buffers == 2 || spec.most_staging_buffers() == 2) {
        wait_for_store_reads<1>();
      } else {
        wait_for_store_reads<3>();
      }
    }
    sync_group();
    buffer_ = (buffer_ + 1) & (params_.staging_buffers - 1);
    return shared_.at(params_.scratch_offset +
                      (consumer_ * params_.staging_buffers + buffer_) * chunk_bytes);
  }

  /// Where this lane's row goes in a buffer, for the four cells from `column`. Lines of 128 bytes
  /// are swizzled, which spreads a cell's rows over all banks.
  template <int width>
  static TILEWISE_INLINE u32 lane_offset(int column) {
    const u32 lane = lane_index();
    const u32 lower = lane / 8 % 2;
    const u32 own_column = column + lane / 16 * 8;
    if constexpr (spec.swap_ab) {
      return (own_column + lane % 8) * line_bytes + ((warp_in_group() * 2 + lower) ^ lane % 8) * 16;
    }
    const u32 row = warp_in_group() * 16 + lane % 16;
    return row * width * 2 + (own_column / 8 ^ (width == chunk_columns ? lane % 8 : 0)) * 16;
  }

  /// `cell(column, lower)` gives the chunk's rounded cells.
  template <int chunk, typename Cells>
  TILEWISE_INLINE void send(Index<chunk>, bool in_ring, Cells cell) {
    using Part = Chunk<chunk>;
    constexpr int width = Part::width;
    const u32 buffer = acquire_buffer(chunk, in_ring);
#pragma unroll
    for (int column = 0; column < width; column += 16) {
      const u32 address = buffer + lane_offset<width>(column);
      if (column + 16 <= width) {
        store_cells<spec.swap_ab>(address, cell(column, 0), cell(column, 1), cell(column + 8, 0),
                                  cell(column + 8, 1));
      } else {
        store_transposed_cells(address, cell(column, 0), cell(column, 1));
      }
    }
    publish_to_tma();
    sync_group();
    // Sending takes a while. A reused buffer's stores must be one thread's, to be waited for.
    if (warp_ == (in_ring ? chunk % 4 : 0) && elect_one()) {
      const u32 row = row_ + Part::block * block_rows;
      const u32 column = column_ + Part::first;
      const Position at = spec.swap_ab ? Position{column, row} : Position{row, column};
      if (at.m < params_.m && at.n < params_.n &&
          (spec.grouping == Grouping::none || at.m < end_of_real_m_)) {
        const TensorMap& map = width == chunk_columns ? params_.chunk_map : params_.last_chunk_map;
        if constexpr (spec.grouping == Grouping::unpadded) {
          const u32 lines = min(end_of_real_m_ - at.m, spec.swap_ab ? width : block_rows);
          store_lines(map, at.n, at.m, lines, buffer);
        } else {
          store_box(map, {at.n, at.m, batch_}, buffer);
        }
      }
      commit_stores();
    }
  }

  const HopperParams& params_;
  const Shared shared_;
  const u32 consumer_;
  const u32 warp_;  // of the consumer's four
  const u32 first_row_;
  u32 row_ = 0;
  u32 column_ = 0;
  u32 batch_ = 0;
  u32 end_of_real_m_ = 0;
  u32 buffer_ = 0;
  u32 next_chunk_ = spec.chunks();
  u32 held_[spec.held_registers()];
};

}  // namespace tilewise::kernel
