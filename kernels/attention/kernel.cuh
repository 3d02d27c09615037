// Attention of a few new tokens over a cache. Each warp streams its own keys through its own ring,
// so the main loop has no barrier. The grid is splits × (key heads × tiles of rows) × sequences.
//
// The includer defines `constexpr Spec spec`.
#pragma once

#include "attention/merge.cuh"
#include "attention/new_tokens.cuh"

namespace tilewise::kernel::attention {

/// The lengths and pages may be stale, but any place that they give is inside the cache, and L2
/// sees all later writes. So DRAM can start while the kernel before is still running.
TILEWISE_INLINE void prefetch_first_steps(const Block& block) {
  Loader loader(block, Span(block));
#pragma unroll 1
  for (u32 stage = 0; stage < block.params.stages; ++stage) loader.prefetch();
}

TILEWISE_INLINE void run(const Params& params) {
  const Block block{params};
  prefetch_first_steps(block);
  prefetch_norms(params);
  Merger(block).open_inbox();
  clear_new_tokens();
  NewVector first(block, 0);
  __syncthreads();
  wait_for_previous_kernel();
  admit_next_kernel();

  first.load();
  const Span span(block);
  const u32 ring = shared_address(block.ring_offset(block.warp));
  const u32 ring_end = ring + params.stages * spec.stage_bytes();
  Loader loader(block, span);
#pragma unroll 1
  for (u32 stage = ring; stage != ring_end; stage += spec.stage_bytes()) loader.start(stage);
  first.store(span);
#pragma unroll 1
  for (u32 round = 1; NewVector(block, round).warp_has_any(); ++round) {
    NewVector next(block, round);
    next.load();
    next.store(span);
  }
  __syncthreads();

  Softmax softmax(block);
  if (block.takes_new_tokens() && block.warp + 1 == block.warps) {
    const u32 watchers = tokens_that_see(block, span, span.length + lane_index() % step_keys,
                                         span.length + params.tokens);
    softmax.add_step(shared_address(spec.new_offset()), watchers, params.scale);
  }
  u32 stage = ring;
#pragma unroll 1
  for (Steps steps(block, span); steps.is_real(); steps.advance()) {
    const u32 watchers = tokens_that_see(block, span, steps.key(), steps.end());
    wait_for_all_copies_but<most_stages - 1>(params.stages - 1);
    __syncwarp();
    softmax.add_step(stage, watchers, params.scale);
    __syncwarp();
    loader.start(stage);
    stage += spec.stage_bytes();
    if (stage == ring_end) stage = ring;
  }

  softmax.write(reinterpret_cast<float*>(shared_memory + block.ring_offset(block.warp)));
  __syncthreads();
  Merger(block).run();
}

}  // namespace tilewise::kernel::attention
