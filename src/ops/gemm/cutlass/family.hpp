#pragma once

#include "ops/gemm/cutlass/model.hpp"

namespace tilewise::gemm::cutlass {

/// The same as `family()`, but only of the kinds of kernel that CUTLASS's library can have.
const Family& stock_family();

/// What `cutlass_profiler --output` writes. Empty for any other table.
std::vector<ops::Profiled> read_profiler_table(const Table& table);

}  // namespace tilewise::gemm::cutlass
