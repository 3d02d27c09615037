#pragma once

// The JSON lists of problems that CUTLASS's heuristics read.

#include <string>
#include <string_view>
#include <vector>

#include "tilewise/problem.hpp"

namespace tilewise::gemm::cutlass {

/// Whether a file's text is JSON rather than a table.
bool is_problem_list(std::string_view text);

/// A column-major result becomes the row-major Dᵀ = Bᵀ·Aᵀ, which is the same memory, and a note
/// says so. Throws InputError, naming `origin`, the entry and the key.
std::vector<Problem> parse_problem_list(std::string_view text, const std::string& origin);

}  // namespace tilewise::gemm::cutlass
