#pragma once

// Making and reading quantised weights, on the host or on a GPU. Both give the same bits.

#include "tilewise/matmul.hpp"

namespace tilewise {

/// Changes whenever stored codes or scales would mean something else. Store it beside them.
constexpr int weight_layout_version = 1;

/// `batch` matrices of n rows and k columns, as a linear layer has them: each is a problem's Bᵀ.
/// The caller owns the memory, whose sizes `bytes_of` gives.
///
/// FP8 for e4m3 inputs is not packed. Its codes are row-major E4M3, and it has either FP32
/// `group_scales`, ⌈n / block_rows⌉ × ⌈k / group_size⌉, or without a group size `column_scales`.
struct QuantizedWeight {
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  WeightFormat format;
  /// Of the A that it multiplies: bf16, f16 or e4m3.
  DType dtype = DType::bf16;
  /// The rows that share a scale. Only FP8 for e4m3 inputs may have 32 or 128.
  int block_rows = 1;

  /// These two start on 16 bytes.
  void* codes = nullptr;
  void* group_scales = nullptr;
  /// n for each matrix, if the format has them.
  float* column_scales = nullptr;
  /// Whether all of a call's memory is the host's. The stream is then ignored.
  bool on_host = false;
};

/// 0 for what the format lacks.
struct WeightBytes {
  std::size_t codes = 0;
  std::size_t group_scales = 0;
  std::size_t column_scales = 0;
};

/// Throws InputError if the format doesn't suit the sizes or the type, as all below do.
TILEWISE_API WeightBytes bytes_of(const QuantizedWeight& weight);

/// Unquantised weights. Strides count elements, and by default they are packed, row after row.
struct WeightValues {
  const void* data = nullptr;
  /// bf16, f16 or f32.
  DType dtype = DType::bf16;
  std::optional<std::int64_t> row_stride;
  std::int64_t column_stride = 1;
  std::optional<std::int64_t> batch_stride;
};

/// Codes and scales as checkpoints have them: row-major, with no gaps.
struct WeightCodes {
  /// n × k, a byte each.
  std::uint8_t* codes = nullptr;
  /// ⌈n / block_rows⌉ × ⌈k / group_size⌉. MXFP4's are powers of two, and NVFP4's are E4M3's values.
  float* scales = nullptr;
  /// Shaped like the scales, if the format has zero points.
  std::uint8_t* zeros = nullptr;
  /// n, or null for ones. Only for formats that have them.
  float* column_scales = nullptr;
};

/// Rounds to the nearest codes. It waits for the GPU, and throws InputError if a value is NaN or
/// infinite, or would overflow the type.
TILEWISE_API void quantize_weight(const WeightValues& values, const QuantizedWeight& weight,
                                  Stream stream = nullptr);

/// Keeps these codes as they are, and only reads them. It waits and throws likewise.
TILEWISE_API void pack_weight(const WeightCodes& codes, const QuantizedWeight& weight,
                              Stream stream = nullptr);

/// Writes what `pack_weight` would make this weight from.
TILEWISE_API void unpack_weight(const QuantizedWeight& weight, const WeightCodes& codes,
                                Stream stream = nullptr);

/// Writes what the kernels multiply by, row-major, as bf16, f16 or f32: each code's value times its
/// scale, rounded once if the inputs have 16 bits, and then times its column's scale.
TILEWISE_API void dequantize_weight(const QuantizedWeight& weight, void* values, DType dtype,
                                    Stream stream = nullptr);

/// Makes it a problem's B, and sets n, k, the batch and the input type. With e4m3 inputs it sets
/// `scaling` too, to `block` if the weight has blocks and otherwise to `row`.
TILEWISE_API void set_weight(const QuantizedWeight& weight, Problem& problem, Operands& operands);

}  // namespace tilewise
