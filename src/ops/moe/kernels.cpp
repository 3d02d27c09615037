#include "ops/moe/kernels.hpp"

#include <fmt/core.h>

#include <bit>

#include "base/math.hpp"
#include "gemm/spec.cuh"

namespace tilewise::experts {
namespace {

using kernel::u32;

u32 ceil_log2(u32 value) { return static_cast<u32>(std::countr_zero(std::bit_ceil(value))); }

ops::FixedKernel layer_in(const char* type) {
  return {fmt::format("tilewise_moe_{}", type), fmt::format(R"(#include "moe/params.cuh"
namespace tilewise::kernel::moe {{
constexpr DType type = DType::{};
}}
#include "moe/layer.cuh"
)",
                                                            type)};
}

bool launches_dependently(const DeviceDescription& device) {
  return device.compute_capability >= 90;
}

}  // namespace

std::span<const ops::FixedKernel> modules() {
  // Never destroyed, since other threads may launch while a program ends.
  static const auto& all =
      *new std::array{layer_in("bf16"), layer_in("f16"),
                      ops::FixedKernel{"tilewise_route", "#include \"moe/router.cuh\"\n"}};
  return all;
}

const ops::FixedKernel& layer_module(DType dtype) {
  return modules()[dtype == DType::bf16 ? 0 : 1];
}
const ops::FixedKernel& router_module() { return modules().back(); }

LayerKernels::LayerKernels(const cuda::SharedModule& module, const DeviceDescription& device)
    : sort_(module, "tilewise_moe_sort"),
      count_(module, "tilewise_moe_count"),
      place_(module, "tilewise_moe_place"),
      rows_(module, "tilewise_moe_rows"),
      sum_(module, "tilewise_moe_sum"),
      resident_row_blocks_(device.sms * rows_.resident_blocks_per_sm(kernel::moe::row_threads, 0)),
      are_dependent_(launches_dependently(device)) {}

unsigned LayerKernels::blocks_for(const RowParams& params) const {
  return std::min(ceil_div(params.rows * params.row_units.value, kernel::moe::row_threads),
                  resident_row_blocks_);
}

void LayerKernels::sort(SortParams params, const RowParams& cast, Stream stream) const {
  using kernel::moe::chunk_threads;
  using kernel::moe::few_threads;
  if (params.pairs <= kernel::moe::few_pairs) {
    // More lanes would be faster, but their blocks would keep the GEMM's off more SMs.
    constexpr u32 keys_per_lane = 64;
    params.team_bits = ceil_log2(ceil_div(params.pairs, keys_per_lane));
    params.blocks = ceil_div((params.pairs + params.experts) << params.team_bits, few_threads);
    return sort_.launch(launch_of({params.blocks + blocks_for(cast)}, few_threads, stream), params,
                        cast);
  }
  if (cast.rows != 0) prepare_rows(cast, stream);
  params.chunk_pairs = round_up(ceil_div(params.pairs, u32{most_chunks}), chunk_threads);
  const cuda::Launch launch =
      launch_of({ceil_div(params.pairs, params.chunk_pairs)}, chunk_threads, stream);
  count_.launch(launch, params);
  place_.launch(launch, params);
}

void LayerKernels::prepare_rows(const RowParams& params, Stream stream) const {
  rows_.launch(launch_of({blocks_for(params)}, kernel::moe::row_threads, stream), params);
}

void LayerKernels::sum(const SumParams& params, std::int64_t tokens, Stream stream) const {
  using kernel::moe::sum_threads;
  const cuda::Dim3 grid{static_cast<u32>(tokens), ceil_div(params.width, 8 * sum_threads)};
  sum_.launch(launch_of(grid, sum_threads, stream), params);
}

RouterKernels::RouterKernels(const cuda::SharedModule& module, const DeviceDescription& device)
    : are_dependent_(launches_dependently(device)) {
  for (u32 share = 1; share * kernel::warp_size <= kernel::moe::most_experts; share *= 2)
    by_share_.emplace_back(module, fmt::format("tilewise_route_{}", share));
}

void RouterKernels::route(const kernel::moe::RouterParams& params, Stream stream) const {
  using kernel::moe::router_warps;
  constexpr u32 lanes = kernel::warp_size;
  by_share_[ceil_log2(ceil_div(params.experts, lanes))].launch(
      {.grid = {ceil_div(params.tokens, router_warps)},
       .block = {router_warps * lanes},
       .stream = stream,
       .dependent = are_dependent_},
      params);
}

}  // namespace tilewise::experts
