#pragma once

// Quantising activations to E4M3, on GPUs that have it. Threads, streams and graphs are as for
// `matmul`.

#include "tilewise/matmul.hpp"

namespace tilewise {

struct Fp8Input {
  std::int64_t rows = 0;
  /// A multiple of 8.
  std::int64_t width = 0;
  /// bf16 or f16.
  DType dtype = DType::bf16;
  /// Each row starts on 16 bytes.
  const void* x = nullptr;
  /// From row to row, in elements. By default they are packed.
  std::optional<std::int64_t> x_stride;
};

/// A scale is max(largest magnitude, 10⁻⁴) / 448, and a code is the value over that, rounded to the
/// nearest and saturated. NaNs stay NaNs.
struct Fp8Output {
  /// Packed rows, starting on 16 bytes and apart from `x`.
  void* codes = nullptr;
  /// One, one for each row, or for blocks rows × ⌈width / block_size⌉, column after column.
  float* scales = nullptr;
  Scaling scaling = Scaling::block;
  /// 128 or 32.
  int block_size = 128;
  /// Rounds each scale up to a power of two.
  bool power_of_two = false;
  /// For `Scaling::tensor`: the scale is read instead of written.
  bool scale_is_given = false;
};

/// Puts it on the stream. Finding a whole tensor's scale takes three launches, and all else one.
TILEWISE_API void quantize_fp8(const Fp8Input& input, const Fp8Output& output,
                               Stream stream = nullptr, const Options& options = {});

/// The result's scales, as `Operands::a_scales`.
TILEWISE_API Scales scales_of(const Fp8Output& output, std::int64_t rows, std::int64_t width);

}  // namespace tilewise
