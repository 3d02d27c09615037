// The kernels round an expert layer's two GEMMs. Each admits the next kernel at once, so that it is
// resident and waiting when its turn comes.
//
// The includer defines `constexpr DType type`.
#pragma once

#include "moe/rows.cuh"
#include "moe/sort.cuh"
#include "moe/sum.cuh"

namespace tilewise::kernel::moe {

static_assert(few_threads == row_threads);

/// Any blocks after the sort's cast x, which saves a launch.
extern "C" __global__ __launch_bounds__(few_threads) void tilewise_moe_sort(
    const __grid_constant__ SortParams sort, const __grid_constant__ RowParams cast) {
  admit_next_kernel();
  if (blockIdx.x < sort.blocks) return sort_few(sort);
  // Known to the compiler, these leave only the cast's code.
  RowParams plain = cast;
  plain.gate = Gate::none;
  plain.real_rows = plain.sources = nullptr;
  prepare_rows<type>(plain, blockIdx.x - sort.blocks, gridDim.x - sort.blocks);
}

extern "C" __global__ __launch_bounds__(chunk_threads) void tilewise_moe_count(
    const __grid_constant__ SortParams params) {
  admit_next_kernel();
  count_chunk(params);
}

extern "C" __global__ __launch_bounds__(chunk_threads) void tilewise_moe_place(
    const __grid_constant__ SortParams params) {
  admit_next_kernel();
  place_chunk(params);
}

extern "C" __global__ __launch_bounds__(row_threads) void tilewise_moe_rows(
    const __grid_constant__ RowParams params) {
  admit_next_kernel();
  prepare_rows<type>(params, blockIdx.x, gridDim.x);
}

extern "C" __global__ __launch_bounds__(sum_threads, 8) void tilewise_moe_sum(
    const __grid_constant__ SumParams params) {
  admit_next_kernel();
  sum_slots<type>(params);
}

}  // namespace tilewise::kernel::moe
