#pragma once

// The expert layer's own kernels on a GPU. Each set is loaded at its first use, and kept.

#include "jit/gpu.hpp"
#include "ops/moe/kernels.hpp"

namespace tilewise::jit {

const experts::LayerKernels& layer_kernels(Gpu& gpu, DType dtype, Compile compile);
const experts::RouterKernels& router_kernels(Gpu& gpu, Compile compile);

}  // namespace tilewise::jit
