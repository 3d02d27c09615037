#pragma once

#include "jit/gpu.hpp"
#include "ops/small/fixed.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::jit {

/// Built in, cached or compiled.
cuda::SharedModule load_fixed(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile);

/// Its kernel. The GPU's context must be current, and `fixed` must last as long as the program.
const cuda::Kernel& kernel_of(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile);

}  // namespace tilewise::jit
