#pragma once

#include "cuda/nvrtc.hpp"
#include "measure/kernel_spec.hpp"

namespace tilewise {

/// In place of a GPU's description: the local GPU if there is one, and else an H100.
inline constexpr const char* any_gpu = "local";

/// What the CUDA backend asks of NVRTC for one configured `source`. It needs no GPU.
cuda::CompileRequest compile_request(const KernelSpec& spec, const KernelProgram& program,
                                     const std::string& source, const std::string& architecture);

}  // namespace tilewise
