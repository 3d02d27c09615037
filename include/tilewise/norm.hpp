#pragma once

// RMSNorm and LayerNorm, on Hopper. Threads, streams and graphs are as for `matmul`.

#include "tilewise/fp8.hpp"

namespace tilewise {

struct NormProblem {
  std::int64_t rows = 0;
  /// A multiple of 8, up to 16,384.
  std::int64_t width = 0;
  /// Of every operand: bf16 or f16.
  DType dtype = DType::bf16;
  /// LayerNorm subtracts each row's mean first, and RMSNorm doesn't.
  bool centred = false;
  /// Whether a residual is added first.
  bool residual = false;

  auto operator<=>(const NormProblem&) const = default;
};

/// All rows must start on 16 bytes. Where the inputs are packed, the results may replace them.
struct NormOperands {
  const void* x = nullptr;
  /// Packed.
  void* y = nullptr;
  /// Each has `width` values, or is null. Only LayerNorm has a bias.
  const void* weight = nullptr;
  const void* bias = nullptr;
  /// With a residual, `sum` gets x + residual, packed, and that is what is normalised.
  const void* residual = nullptr;
  void* sum = nullptr;

  float eps = 1e-6F;
  /// Is added to each weight. Gemma's is 1.
  float weight_offset = 0;
  /// From row to row, in elements. By default they are packed.
  std::optional<std::int64_t> x_stride;
  std::optional<std::int64_t> residual_stride;

  /// If it has codes, it gets what `quantize_fp8` would make of y, and `y` may be null. A tensor's
  /// scale must be given.
  Fp8Output fp8;
};

/// Puts y = (x − mean) / √(variance + eps) · weight + bias on the stream. Of the constraints, only
/// `batch_invariant` applies.
TILEWISE_API void normalize(const NormProblem& problem, const NormOperands& operands,
                            Stream stream = nullptr, const Options& options = {});

}  // namespace tilewise
