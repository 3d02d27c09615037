#pragma once

// What a ranker sees of a GEMM kernel. Nothing here knows a family, or reads an analytical model's
// fitted costs: refitting those must not change what a stored ranker means.

#include <span>

#include "ops/gemm/estimate.hpp"
#include "rank/model.hpp"

namespace tilewise::gemm {

/// A legal kernel of any family, and what it would make the hardware do on one workload. The
/// defaults are those of a kernel that deals out whole tiles, and splits k within a cluster.
struct Footprint {
  /// With the configuration as it was written.
  KernelTraits kernel;
  Estimate estimate;
  /// The kernel shares k between blocks through global memory.
  bool stream_k = false;
  /// The family's static estimate for a thread, never a compiler's figure.
  int spilled_registers = 0;

  /// The real width of the bands of tiles, and the clusters' tiles with any that pad those.
  int band = kernel.config.swizzle;
  double tiles = estimate.clusters;
  /// The blocks that share a tile's k.
  double peers = kernel.config.split_k;
  /// The tiles or parts of tiles that the busiest cluster takes, and its steps along k in all.
  double turns = estimate.waves;
  double steps = estimate.waves * estimate.steps;
  /// Partial sums that the whole launch passes between blocks.
  double reduction_bytes = estimate.reduction_bytes * estimate.blocks();

  /// With more than one, the estimate is of a batch of those parts of k.
  int parts = 1;
};

std::span<const std::string_view> feature_names(ranking::FeatureSet set);

/// Writes those `columns` of the hardware set.
void write_features(const Problem& problem, const DeviceDescription& device, const Footprint& input,
                    std::span<const std::size_t> columns, float* row);

ranking::CoarseSettings coarse_settings(const Problem& problem, const Footprint& input);

}  // namespace tilewise::gemm
