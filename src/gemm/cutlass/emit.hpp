#pragma once

// A candidate in the forms that CUTLASS's users build and run.

#include <string>
#include <string_view>

#include "gemm/cutlass/family.hpp"

namespace tilewise::gemm::cutlass {

/// A CUDA source file for CUTLASS 4.x, with two `extern "C"` functions: `name` and
/// `name`_workspace_bytes. Throws InputError if `name` is no C identifier.
std::string source_file(const Workload& workload, const Candidate& candidate,
                        std::string_view name);

/// What CUTLASS's library calls the kernel. Throws InputError for a fused epilogue: it has none.
std::string library_name(const Problem& problem, const Candidate& candidate);

/// A shell command that profiles that kernel on the problem.
std::string profiler_command(const Problem& problem, const Candidate& candidate);

/// Why CUTLASS's library generator builds no kernel of that name, or null.
const char* library_objection(const Candidate& candidate);

}  // namespace tilewise::gemm::cutlass
