#pragma once

#include "cuda/nvrtc.hpp"
#include "measure/kernel_spec.hpp"

namespace tilewise {

/// What the CUDA backend asks of NVRTC for one configured `source`. It needs no GPU.
cuda::CompileRequest compile_request(const KernelSpec& spec, const KernelProgram& program,
                                     const std::string& source, const std::string& architecture);

}  // namespace tilewise
