#pragma once

#include <string>

#include "cuda/nvrtc.hpp"

namespace tilewise::bench {

/// What to compile for kernels/blas/<name>.cuh.
cuda::CompileRequest support_request(const std::string& name, const std::string& architecture);

/// Its code for the current GPU, through the cache.
std::string support_cubin(const std::string& name);

}  // namespace tilewise::bench
