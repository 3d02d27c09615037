#pragma once

// The kernels that quantise activations, and their launches.

#include <functional>

#include "cuda/kernel.hpp"
#include "device/description.hpp"
#include "ops/small/fixed.hpp"
#include "quantize/fp8_params.cuh"
#include "tilewise/fp8.hpp"

namespace tilewise::fp8 {

/// All are built in.
std::span<const ops::FixedKernel> kernels();
std::span<const ops::FixedKernel> kernels_for(DType dtype);

/// Why no kernel takes it. Null if one does.
const char* refusal(const Fp8Input& input, const DeviceDescription& device);
const char* refusal(const Fp8Output& output);

inline bool finds_tensor_scale(const Fp8Output& output) {
  return output.scaling == Scaling::tensor && !output.scale_is_given;
}

kernel::fp8::Output output_params(const Fp8Output& output, std::int64_t rows, std::int64_t width);

using Loader = std::function<const cuda::Kernel&(const ops::FixedKernel&)>;

/// Neither may be refused, and there must be rows.
void launch(const Fp8Input& input, const Fp8Output& output, const DeviceDescription& device,
            cuda::StreamHandle stream, const Loader& load);

}  // namespace tilewise::fp8
