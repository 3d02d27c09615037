#pragma once

// Causal attention of a few new tokens over a cache, on Hopper. Threads, streams and graphs are as
// for `matmul`.

#include "tilewise/matmul.hpp"

namespace tilewise {

struct AttentionProblem {
  /// Up to 65,535 sequences.
  std::int64_t batch = 0;
  /// About how many cached tokens the longest attends to. It only guides selection.
  std::int64_t context = 0;
  /// A multiple of `kv_heads`.
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  /// 64, 128 or 256.
  std::int64_t head_size = 128;
  /// Queries in each sequence: 1 to 8.
  std::int64_t tokens = 1;
  /// bf16 or f16.
  DType dtype = DType::bf16;

  auto operator<=>(const AttentionProblem&) const = default;
};

/// In elements, between vectors of `head_size` adjacent values. Each must start on 16 bytes.
struct HeadStrides {
  std::int64_t batch = 0;
  std::int64_t token = 0;
  std::int64_t head = 0;

  bool operator==(const HeadStrides&) const = default;
};

/// By default, packed as [batch, tokens, heads, head_size].
struct Heads {
  const void* data = nullptr;
  std::optional<HeadStrides> strides;
};

/// By default, packed as [page, page_size, kv_heads, head_size].
struct KvCache {
  void* keys = nullptr;
  void* values = nullptr;
  /// Without `pages`, sequence i has page i, and this is its capacity.
  std::int64_t page_size = 0;
  /// Of both. `batch` steps from page to page.
  std::optional<HeadStrides> strides;

  /// Each sequence's pages, in device memory. One that isn't below `page_count` reads as zeros, and
  /// is never written.
  const std::int32_t* pages = nullptr;
  std::int64_t page_count = 0;
  std::int64_t pages_per_sequence = 0;
  std::optional<std::int64_t> pages_stride;
};

/// How many tokens each sequence's cache holds on entry. Values are clamped to its capacity.
struct Lengths {
  /// In device memory.
  const void* data = nullptr;
  bool is_64_bit = false;
  std::int64_t stride = 1;
  /// Without `data`.
  std::int64_t of_all = 0;
};

/// Whether each token may see each position, on top of causality. It sees none from `keys` on.
struct KeyMask {
  const bool* data = nullptr;
  std::int64_t keys = 0;
  std::int64_t batch_stride = 0;
  std::int64_t token_stride = 0;
};

/// All but the first four are optional.
struct AttentionOperands {
  Heads q;
  KvCache cache;
  Lengths lengths;
  /// Packed like `q`. A query that sees nothing gives zeros.
  void* out = nullptr;

  /// New tokens, which are written after each sequence's length, as far as there is room. Without
  /// them, the queries belong to the cache's last tokens.
  Heads k;
  Heads v;
  /// They rotate each half of q and k with the other. By default, packed as [batch, tokens,
  /// head_size].
  Heads cos;
  Heads sin;
  /// `head_size` weights of an RMSNorm before the rotation, as in `NormOperands`.
  const void* q_norm = nullptr;
  const void* k_norm = nullptr;
  float eps = 1e-6F;
  float weight_offset = 0;

  /// Of the scores. By default, 1 / √head_size.
  std::optional<float> scale;
  /// How many of the latest positions a token sees, its own included. 0 for all.
  std::int64_t window = 0;
  KeyMask mask;
  /// A score for each head, which joins the softmax but has no value.
  const void* sinks = nullptr;
  bool sinks_are_f32 = false;

  /// As in `Operands`. With it, a long context with few sequences and heads gets the whole GPU.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// Of the constraints, only `batch_invariant` applies.
TILEWISE_API void decode_attention(const AttentionProblem& problem,
                                   const AttentionOperands& operands, Stream stream = nullptr,
                                   const Options& options = {});

}  // namespace tilewise
