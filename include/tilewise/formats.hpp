#pragma once

// How quantised operands are stored. The kernels include this file too.

#include "tilewise/enums.hpp"

namespace tilewise {

/// What a packed weight's codes mean. Each is multiplied by its group's scale.
enum class Packing : unsigned char {
  none,
  int4,   ///< 0 to 15, less the group's zero point or 8
  int8,   ///< 0 to 255, less the group's zero point or 128
  mxfp4,  ///< E2M1, in groups of 32 with E8M0 scales
  nvfp4,  ///< E2M1, in groups of 16 with E4M3 scales, and an FP32 scale for each column of B
  fp8,    ///< E4M3, with an FP32 scale for each column of B too
};

struct WeightFormat {
  Packing packing = Packing::none;
  /// The weights along k that share a scale: a power of two, or 0 for all of them.
  int group_size = 0;
  bool zero_points = false;

  bool operator==(const WeightFormat&) const = default;
};

enum class ScaleType : unsigned char { f32, bf16, e8m0 };

/// For `Scaling::block`. A scale covers 1 × `depth` of A, or `columns` × `depth` of B.
struct ScaleBlocks {
  /// 128, 32 or 1.
  int columns = 128;
  /// 128 or 32.
  int depth = 128;
  ScaleType type = ScaleType::f32;

  bool operator==(const ScaleBlocks&) const = default;
};

}  // namespace tilewise
