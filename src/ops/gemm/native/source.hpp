#pragma once

// From a Binary to what NVRTC compiles: the embedded kernel headers, and a few lines that fix a
// Spec.

#include "cuda/nvrtc.hpp"
#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::native {

/// What profilers show, such as tilewise_bf16_bf16_tn_128x256x64_c2_persistent_tma. It tells all
/// binaries apart.
std::string kernel_name(const Binary& binary);

cuda::CompileRequest compile_request(const Binary& binary, int compute_capability);

/// Changes with any kernel's source, and with the compiler.
std::string source_key();

/// What to compile for kernels/bench/<name>.cuh, and its code for the current GPU, through the
/// cache.
cuda::CompileRequest support_request(const std::string& name, const std::string& architecture);
std::string support_cubin(const std::string& name);

}  // namespace tilewise::gemm::native
