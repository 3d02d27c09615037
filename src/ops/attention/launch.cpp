#include <cmath>
#include <numbers>

#include "base/math.hpp"
#include "ops/attention/attention.hpp"

namespace tilewise::attention {
namespace {

namespace on_gpu = kernel::attention;
using kernel::u32;

/// Positions and windows are added in 32 bits.
constexpr std::int64_t most_positions = 1 << 29;
constexpr std::int64_t most_grid_extent = 65535;

kernel::Divisor divisor(std::int64_t value) { return kernel::Divisor::of(static_cast<u32>(value)); }

std::int64_t items_of(const AttentionProblem& problem) {
  return problem.batch * problem.tokens * problem.heads * problem.head_size / 4;
}

HeadStrides packed(std::int64_t tokens, std::int64_t heads, std::int64_t head_size) {
  return {tokens * heads * head_size, heads * head_size, head_size};
}

HeadStrides strides_of(const AttentionProblem& problem, const KvCache& cache) {
  return cache.strides.value_or(packed(cache.page_size, problem.kv_heads, problem.head_size));
}

bool is_aligned(const void* data, const std::optional<HeadStrides>& strides) {
  const auto [batch, token, head] = strides.value_or(HeadStrides{});
  return ops::starts_on_units(data, {batch, token, head});
}

const char* cache_refusal(const AttentionProblem& problem, const KvCache& cache) {
  const bool is_paged = cache.pages != nullptr;
  const std::int64_t pages = is_paged ? cache.pages_per_sequence : 1;
  if (cache.page_size < 1 || pages < 1 || cache.page_size > most_positions / pages)
    return "a sequence's cache must have room for 1 to 2^29 tokens";
  if (is_paged && (cache.page_count < 1 || cache.page_count > INT32_MAX))
    return "page_count must be 1 to 2147483647";
  const HeadStrides strides = strides_of(problem, cache);
  if (strides.batch < 0 || strides.token < 0) return "the cache's strides must not be negative";
  const auto extent = [](std::int64_t count, std::int64_t stride) {
    return 2 * static_cast<double>(count - 1) * static_cast<double>(stride);
  };
  const double span = extent(cache.page_size, strides.token) +
                      (is_paged ? extent(cache.page_count, strides.batch) : 0);
  return span < 0x1p36 - 1024 ? nullptr
                              : "what one head of a sequence may read must span under 64 GiB";
}

on_gpu::Cache device_cache(const AttentionProblem& problem, const KvCache& cache,
                           const Config& config) {
  const bool is_paged = cache.pages != nullptr;
  // Sequences may share pages.
  const bool is_read_once = !is_paged && rows_of(problem) <= config.tile_rows;
  const HeadStrides strides = strides_of(problem, cache);
  return {.keys = cache.keys,
          .values = cache.values,
          .batch_stride = is_paged ? 0 : strides.batch,
          .head_stride = strides.head,
          .page_units = static_cast<u32>(strides.batch / 8),
          .token_units = static_cast<u32>(strides.token / 8),
          .pages = cache.pages,
          .pages_stride = cache.pages_stride.value_or(cache.pages_per_sequence),
          .page_size = divisor(cache.page_size),
          .page_count = static_cast<u32>(is_paged ? cache.page_count : 1),
          .capacity = static_cast<int>(cache.page_size * (is_paged ? cache.pages_per_sequence : 1)),
          .policy = is_read_once ? kernel::CachePolicy::evict_first : kernel::CachePolicy::none};
}

on_gpu::Params device_params(const AttentionProblem& problem, const AttentionOperands& operands,
                             const Config& config) {
  const auto vectors = [&](const Heads& given, std::int64_t heads) -> on_gpu::Vectors {
    const HeadStrides strides = given.strides.value_or(
        packed(problem.tokens, std::max<std::int64_t>(heads, 1), problem.head_size));
    return {given.data, strides.batch, strides.token, heads == 0 ? 0 : strides.head};
  };
  const auto position = [](std::int64_t value) {
    return static_cast<int>(
        std::clamp<std::int64_t>(value, 0, most_positions + on_gpu::most_tokens));
  };
  const auto& [lengths, is_64_bit, lengths_stride, length] = operands.lengths;
  const KeyMask& mask = operands.mask;
  return {.q = vectors(operands.q, problem.heads),
          .k = vectors(operands.k, problem.kv_heads),
          .v = vectors(operands.v, problem.kv_heads),
          .cos = vectors(operands.cos, 0),
          .sin = vectors(operands.sin, 0),
          .q_norm = operands.q_norm,
          .k_norm = operands.k_norm,
          .eps = operands.eps,
          .weight_offset = operands.weight_offset,
          .cache = device_cache(problem, operands.cache, config),
          .lengths = {lengths, lengths_stride, is_64_bit, position(length)},
          .mask = {mask.data, mask.batch_stride, mask.token_stride, position(mask.keys)},
          .window = position(operands.window == 0 ? INT64_MAX : operands.window),
          .scale = std::numbers::log2e_v<float> *
                   operands.scale.value_or(1 / std::sqrt(static_cast<float>(problem.head_size))),
          .sinks = operands.sinks,
          .sinks_are_f32 = operands.sinks_are_f32,
          .out = operands.out,
          .tokens = static_cast<u32>(problem.tokens),
          .heads = divisor(problem.heads),
          .group = divisor(problem.heads / problem.kv_heads),
          .row_tiles = divisor(ceil_div(rows_of(problem), config.tile_rows)),
          .stages = static_cast<u32>(config.stages),
          .ring_bytes = static_cast<u32>(spec_of(problem, config).ring_bytes(config.stages)),
          .cluster = divisor(config.cluster),
          .workspace = operands.workspace,
          .parts = static_cast<u32>(config.parts),
          .items = static_cast<u32>(items_of(problem))};
}

}  // namespace

int shared_bytes(const AttentionProblem& problem, const Config& config) {
  const on_gpu::Spec spec = spec_of(problem, config);
  const int rows = static_cast<int>(std::min<std::int64_t>(rows_of(problem), config.tile_rows));
  const int inbox = config.cluster == 1 ? 0 : round_up(rows * spec.row_items(), config.cluster);
  return spec.rings_offset() + config.warps * spec.ring_bytes(config.stages) +
         inbox * on_gpu::partial_bytes;
}

std::size_t workspace_bytes(const AttentionProblem& problem, const Config& config) {
  return config.parts == 1 ? 0 : config.parts * items_of(problem) * on_gpu::partial_bytes;
}

const char* refusal(const AttentionProblem& problem, const DeviceDescription& device) {
  const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = problem;
  if (batch < 0 || batch > most_grid_extent) return "there must be 0 to 65535 sequences";
  if (context < 0 || context > most_positions) return "the context must be 0 to 2^29";
  if (head_size != 64 && head_size != 128 && head_size != 256)
    return "head_size must be 64, 128 or 256";
  if (tokens < 1 || tokens > on_gpu::most_tokens) return "there must be 1 to 8 tokens";
  if (kv_heads < 1 || heads < 1 || heads > most_grid_extent || heads % kv_heads != 0)
    return "heads must be a multiple of kv_heads, from 1 to 65535";
  if (items_of(problem) > INT32_MAX) return "the result must have under 2^33 elements";
  return ops::small_refusal(dtype, device);
}

const char* refusal(const AttentionProblem& problem, const AttentionOperands& operands) {
  const KvCache& cache = operands.cache;
  if (operands.q.data == nullptr || operands.out == nullptr || cache.keys == nullptr ||
      cache.values == nullptr) {
    return "q, out or the cache is null";
  }
  if ((operands.k.data == nullptr) != (operands.v.data == nullptr)) return "k and v go together";
  if ((operands.cos.data == nullptr) != (operands.sin.data == nullptr))
    return "cos and sin go together";
  if (operands.window < 0) return "the window is negative";
  bool all_aligned = is_aligned(cache.keys, cache.strides);
  for (const Heads& one : {operands.q, operands.k, operands.v, operands.cos, operands.sin})
    all_aligned = all_aligned && is_aligned(one.data, one.strides);
  for (const void* data : std::initializer_list<const void*>{
           cache.values, operands.out, operands.q_norm, operands.k_norm, operands.workspace}) {
    all_aligned = all_aligned && ops::starts_on_units(data);
  }
  return all_aligned ? cache_refusal(problem, cache) : "every vector must start on 16 bytes";
}

Workload stand_in(AttentionProblem problem, bool has_new_keys, const Constraints& constraints) {
  if (!constraints.batch_invariant) {
    // The model counts a step for new keys, and one step decides whether warps get even shares.
    const int unneeded = has_new_keys ? 0 : on_gpu::step_keys;
    problem.context = std::max<std::int64_t>(ops::coarsened(problem.context) - unneeded, 0);
    return {problem};
  }
  problem.batch = 8;
  problem.context = 2048;
  return {problem, /*has_workspace=*/false};
}

Launcher::Launcher(const ops::Job& job, const cuda::SharedModule& module,
                   const DeviceDescription& device)
    : config_(Config::of(job.kernel)),
      attend_(module, family().binary(job.task, job.kernel),
              {.shared_bytes = static_cast<u32>(device.shared_bytes_for(1))}),
      merge_parts_(module, "tilewise_merge_parts") {}

void Launcher::operator()(const AttentionProblem& problem, const AttentionOperands& operands,
                          cuda::StreamHandle stream) const {
  const on_gpu::Params params = device_params(problem, operands, config_);
  attend_.launch({.grid = {static_cast<u32>(config_.splits()),
                           static_cast<u32>(problem.kv_heads) * params.row_tiles.value,
                           static_cast<u32>(problem.batch)},
                  .block = {static_cast<u32>(config_.warps * kernel::warp_size)},
                  .cluster = {params.cluster.value},
                  .shared_bytes = static_cast<u32>(shared_bytes(problem, config_)),
                  .stream = stream,
                  .dependent = true},
                 params);
  if (config_.parts == 1) return;
  merge_parts_.launch({.grid = {ceil_div(params.items, u32{on_gpu::merging_threads})},
                       .block = {on_gpu::merging_threads},
                       .stream = stream,
                       .dependent = true},
                      params);
}

}  // namespace tilewise::attention
