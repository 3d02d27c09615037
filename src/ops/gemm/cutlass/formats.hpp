#pragma once

// The files that CUTLASS's own tools read and write.

#include "ops/gemm/family.hpp"

namespace tilewise::gemm::cutlass {

/// Whether a file's text is JSON rather than a table.
bool is_problem_list(std::string_view text);

/// What CUTLASS's heuristics read. Throws InputError, naming `origin`, the entry and the key.
std::vector<Problem> parse_problem_list(std::string_view text, const std::string& origin);

/// What `cutlass_profiler --output` writes. Empty for any other table.
std::vector<ops::Profiled> read_profiler_table(const Table& table);

/// A column-major D = A·B is the row-major Dᵀ = Bᵀ·Aᵀ, in the same memory.
inline Problem transposed(Problem problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.a_layout, problem.b_layout);
  for (Layout* layout : {&problem.a_layout, &problem.b_layout})
    *layout = *layout == Layout::row ? Layout::col : Layout::row;
  return problem;
}

}  // namespace tilewise::gemm::cutlass
