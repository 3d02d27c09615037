#pragma once

// From a Binary to what NVRTC compiles: the embedded kernel headers, and a few lines that fix a
// Spec.

#include <string>

#include "cuda/nvrtc.hpp"
#include "ops/gemm/sm90/rules.hpp"

namespace tilewise::gemm::native {

/// What profilers show, such as tilewise_bf16_bf16_tn_128x256x64_c2_persistent_tma. It tells all
/// binaries apart.
std::string kernel_name(const Binary& binary);

/// The Hopper kernels are for sm_90a whatever `compute_capability` is.
cuda::CompileRequest compile_request(const Binary& binary, int compute_capability);

/// The embedded headers, for other kernels that use their vocabulary.
const std::vector<cuda::Header>& kernel_headers();

}  // namespace tilewise::gemm::native
