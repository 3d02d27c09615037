#pragma once

// A candidate in the forms that CUTLASS's users build and run.

#include <cstdint>
#include <string>
#include <string_view>

#include "ops/gemm/cutlass/rules.hpp"

namespace tilewise::gemm::cutlass {

/// A CUDA source file for CUTLASS 4.x, with two `extern "C"` functions: `name` and
/// `name`_workspace_bytes. Throws InputError if `name` is no C identifier.
std::string source_file(const Workload& workload, const Candidate& candidate,
                        std::string_view name);

/// All that a compiled kernel is told. Its source declares the same struct.
struct Launch {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* bias = nullptr;
  void* d = nullptr;
  std::int64_t bias_batch_stride = 0;
  int m = 0;
  int n = 0;
  int k = 0;
  int batch = 1;
  float alpha = 1;
  int sms = 0;
  int along_n = 0;
  int swizzle = 1;
  int splits = 1;
};

/// With null pointers.
Launch launch_of(const Workload& workload, const Candidate& candidate);

/// Returns a cutlass::Status.
using LaunchFunction = int(const Launch* launch, void* workspace, void* stream);
using WorkspaceFunction = std::size_t(const Launch* launch);

/// What a file of `loadable_kernel`s starts with.
std::string_view source_includes();

/// The kernel of `source_file`, with a LaunchFunction `name` and a WorkspaceFunction
/// `name`_workspace_bytes. Nothing that a Launch holds is compiled in.
std::string loadable_kernel(const Problem& problem, const Candidate& candidate,
                            std::string_view name);

/// What CUTLASS's library calls the kernel. Throws InputError for a fused epilogue: it has none.
std::string library_name(const Problem& problem, const Candidate& candidate);

/// A shell command that profiles that kernel on the problem.
std::string profiler_command(const Problem& problem, const Candidate& candidate);

/// Why CUTLASS's library generator builds no kernel of that name, or null.
const char* library_objection(const Candidate& candidate);

}  // namespace tilewise::gemm::cutlass
