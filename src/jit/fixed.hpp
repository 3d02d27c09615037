#pragma once

#include "jit/gpu.hpp"
#include "ops/small/fixed.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::jit {

/// Built in, cached or compiled, and loaded into the current context, which must be the GPU's.
cuda::SharedModule load_fixed(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile);

/// The same, but only once. `fixed` must last as long as the program.
const cuda::Kernel& kernel_of(Gpu& gpu, const ops::FixedKernel& fixed, Compile compile);

}  // namespace tilewise::jit
