// The Hopper GEMM. Producer warps fill a ring of shared-memory stages by TMA, and one to three
// consumer warpgroups multiply them by wgmma.
//
// The includer defines `constexpr Spec spec`, and the macros that ptx/wgmma.cuh asks for.
#pragma once

#include "gemm/hopper/norm_end.cuh"
#include "gemm/hopper/producer.cuh"
#include "gemm/hopper/quantized_store.cuh"
#include "gemm/hopper/realigner.cuh"
#include "gemm/hopper/split_k.cuh"
#include "gemm/hopper/staged_store.cuh"
#include "gemm/parts.cuh"

namespace tilewise::kernel {

/// Barriers are initialised one at a time, so four warps share the job. A loop over the stages in
/// use would need a fence for each, which costs more than initialising all that could fit.
TILEWISE_INLINE void prepare_barriers(const HopperParams& params, Shared shared, u32 warp) {
  if (warp < 4) {
    constexpr u32 fillers = !spec.left_realigned + !spec.right_realigned +
                            (spec.realigns() ? realigner_warps : 0) +
                            (spec.gathers ? spec.gather_warps() * warp_size - 1 : 0) +
                            (spec.scaling == Scaling::block ? warp_size : 0);
    const u32 arrivals = warp < 2 ? fillers : tile_warps * params.team_size;
    const Barrier first = warp < 2 ? shared.stage_full(warp % 2) : shared.stage_empty(warp % 2);
#pragma unroll
    for (int stage = 0; stage < spec.most_stages(); stage += 2) {
      Barrier{first.address + stage * 8}.init(arrivals);
    }
    if (spec.ends_norm() && warp == 3) shared.factors_ready().init(1);
    if (spec.pingpong && warp < 2) shared.turn_of(warp).init(tile_warps);
    if (spec.split_k > 1 && warp == 0) shared.rings_drained().init(tile_warps * spec.split_k);
  }
  if constexpr (spec.split_k > 1) Reduction::prepare_barrier(shared, warp);
  publish_barriers();
}

TILEWISE_INLINE void consume(const HopperParams& params, Shared shared, u32 warp) {
  const u32 consumer = warp / 4;
  const u32 first_row = spec.pingpong ? 0 : consumer * spec.blocks() * block_rows;
  const u32 warp_row = first_row + warp % 4 * 16;
  TileChains::Storage chains;
  Mainloop mainloop(params, shared, first_row, chains);
  StagedStore staged(params, shared, warp, first_row);
  const Reduction reduction(params, shared, warp);
  TileWalk walk(params, this_team(params));

  if (spec.staged_store && warp == 0) staged.prefetch_maps();
  wait_for_splits(params);
  wait_for_previous_kernel();
  admit_next_kernel();

  Tile tile;
  bool more = walk.next(tile);
  for (u32 round = 0; more; ++round) {
    mainloop.take(tile);
    if (spec.pingpong && round % 2 != consumer) {
      mainloop.skip_tile();
      more = walk.next(tile);
      continue;
    }
    Tile current = tile;
    if constexpr (!spec.persistent) {
      current = {held_uniform(tile.row), held_uniform(tile.column), held_uniform(tile.batch),
                 tile.weights, tile.real_m};
    }
    const Epilogue epilogue(params, current);
    Epilogue::prefetch(params, current, threadIdx.x % (tile_warps * warp_size),
                       tile_warps * warp_size, /*into_l1=*/true);
    if (spec.starts_norm()) NormStart::prefetch(params, current, threadIdx.x % warpgroup_size);

    Sums sums;
    if (spec.pingpong && round > 0) shared.turn_of(consumer).wait((round - 1) / 2 % 2);
    const auto meanwhile = [&](bool last_step) {
      if (spec.pingpong && last_step && lane_index() == 0) shared.turn_of(1 - consumer).arrive();
      staged.send_held();
    };
    // The vote shows the compiler that the warp stays together, so descriptors stay uniform.
    if (spec.grouping != Grouping::none && spec.split_k == 1 &&
        __all_sync(all_lanes, tile.real_m <= (spec.swap_ab ? 0 : first_row))) {
      mainloop.idle(meanwhile);
      more = spec.persistent && walk.next(tile);
      if constexpr (spec.staged_store) staged.store_nothing(!more);
      continue;
    }
    mainloop.start(sums, meanwhile);
    more = spec.persistent && walk.next(tile);
    mainloop.finish(sums);
    if constexpr (spec.ends_norm()) scale_by_norm_factors(shared, current, warp_row, sums);

    if constexpr (spec.split_k > 1) {
      reduction.scatter(sums);
      reduction.gather_and_store(sums, epilogue, current, warp_row);
    } else if constexpr (spec.staged_store) {
      staged.store(sums, epilogue, current, !more);
    } else {
#pragma unroll
      for (int block = 0; block < spec.blocks(); ++block) {
        const u32 row = current.row + warp_row + block * block_rows;
        if constexpr (spec.parted) {
          store_part<spec.tile_columns>(params, part_index(params), current.batch, sums[block], row,
                                        current.column);
        } else if constexpr (spec.quantizes) {
          store_quantized(params, epilogue, current, sums[block], row);
        } else {
          store_rows<spec.tile_columns>(params, epilogue, current, sums[block], row,
                                        current.column);
        }
      }
    }
  }
  if constexpr (spec.staged_store) staged.finish();
}

TILEWISE_INLINE void gemm(const HopperParams& params) {
  constexpr u32 producer_warp = spec.consumers * 4;
  const u32 warp = warp_index();
  const Shared shared;
  if (warp < producer_warp) {
    if (elect_one()) prepare_barriers(params, shared, warp);
    wait_for_barriers(params);
    if constexpr (spec.rebalances_registers()) grow_registers<spec.register_limit()>();
    consume(params, shared, warp);
  } else {
    if constexpr (spec.rebalances_registers()) shrink_registers<spec.producer_registers()>();
    // The fourth warp may help A's to gather.
    const u32 helps = spec.gather_warps() == 2 && warp == producer_warp + 3;
    const u32 role = helps ? spec.swap_ab : warp - producer_warp;
    if constexpr (spec.realigns()) {
      produce_realigned(params, shared);
    } else if (role == 0) {
      Producer<true>::run(params, shared, helps);
    } else if (role == 1) {
      Producer<false>::run(params, shared, helps);
    } else {
      wait_for_barriers(params);
      if (spec.scaling == Scaling::block && role == 2) produce_scales(params, shared);
      if constexpr (spec.ends_norm()) produce_norm_factors(params, shared);
    }
    wait_for_splits(params);
  }
}

}  // namespace tilewise::kernel
