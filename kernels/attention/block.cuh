// What a block works on, and where it keeps it.
#pragma once

#include "attention/params.cuh"
#include "common/eight.cuh"

namespace tilewise::kernel::attention {

constexpr int line_units = spec.line_bytes() / unit_bytes;
/// A warp moves so many lines at once.
constexpr int warp_lines = warp_size / line_units;
constexpr int values_offset = step_keys * spec.line_bytes();

extern __shared__ __align__(128) unsigned char shared_memory[];

TILEWISE_INLINE u32 shared_address(u32 offset) {
  return __cvta_generic_to_shared(shared_memory) + offset;
}

/// The same unit of eight neighbouring lines falls in eight different groups of banks.
constexpr u32 swizzled(u32 line, u32 unit) {
  return line * spec.line_bytes() + (unit ^ line % 8) * unit_bytes;
}

struct Query {
  u32 token;
  u32 head;
};

struct Block {
  const Params& params;
  const u32 batch = blockIdx.z;
  const u32 kv_head = params.row_tiles.divide(blockIdx.y);
  const u32 first_row = (blockIdx.y - kv_head * params.row_tiles.value) * spec.tile_rows;
  const u32 rows = min(params.tokens * params.group.value - first_row, spec.tile_rows);
  const u32 warp = warp_index();
  const u32 warps = blockDim.x / warp_size;

  TILEWISE_INLINE Query query(u32 row) const {
    const u32 token = params.group.divide(first_row + row);
    return {token, (kv_head - token) * params.group.value + first_row + row};
  }

  /// The last split has the fewest steps.
  TILEWISE_INLINE bool takes_new_tokens() const {
    return params.k.data != nullptr && blockIdx.x + 1 == gridDim.x;
  }

  TILEWISE_INLINE u32 ring_offset(u32 of_warp) const {
    return spec.rings_offset() + of_warp * params.ring_bytes;
  }
};

/// The positions that matter to a block. The kernel before may write the lengths, so they are never
/// cached.
struct Span {
  int length;
  int first_query;
  int first_key;

  TILEWISE_INLINE explicit Span(const Block& block) {
    const Params& params = block.params;
    const auto& [data, stride, is_64_bit, of_all] = params.lengths;
    const i64 given = data == nullptr ? of_all
                      : is_64_bit ? static_cast<const volatile i64*>(data)[block.batch * stride]
                                  : static_cast<const volatile int*>(data)[block.batch * stride];
    length = min(max(given, i64{0}), i64{params.cache.capacity});
    first_query = params.k.data != nullptr ? length : length - params.tokens;
    first_key = max(first_query - params.window + 1, 0);
  }
};

/// A bit for each token.
TILEWISE_INLINE u32 tokens_that_see(const Block& block, const Span& span, int key, int end) {
  const Params& params = block.params;
  const auto from = [](int token) { return 0xffU << min(max(token, 0), most_tokens) & 0xff; };
  const int own = key - span.first_query;
  const u32 causal = key < end ? from(own) & ~from(own + params.window) : 0;
  const Mask& mask = params.mask;
  if (mask.data == nullptr) return causal;
  u32 allowed = 0;
#pragma unroll
  for (u32 token = 0; token < most_tokens; ++token) {
    if (token < params.tokens && key < mask.keys) {
      allowed |= mask.data[block.batch * mask.batch_stride + token * mask.token_stride + key]
                 << token;
    }
  }
  return causal & allowed;
}

}  // namespace tilewise::kernel::attention
