#pragma once

// What a ranker sees of a kernel on a problem. Nothing here knows a family, or reads the
// analytical model's fitted costs: refitting those must not change what a stored model means.

#include <span>
#include <string_view>

#include "select/estimate.hpp"

namespace tilewise::selection {

/// A legal kernel of any family, and what it would make the hardware do on one workload.
struct RankerInput {
  gemm::KernelTraits kernel;
  Estimate estimate;
  /// The kernel shares k between blocks through global memory: evenly over all SMs, or if
  /// `split_k` is more than 1, in that many parts.
  bool stream_k = false;
  /// The family's static estimate for a thread, never a compiler's figure.
  int spilled_bytes = 0;
};

/// `structural` is the problem and the configuration as written. `hardware` adds the estimates.
enum class FeatureSet : unsigned char { structural, hardware };

/// The structural features come first. Models name those that they use, so a feature whose meaning
/// changes must get a new name.
std::span<const std::string_view> feature_names(FeatureSet set = FeatureSet::hardware);

/// Writes one finite value for each of `feature_names()`.
void compute_features(const gemm::Workload& workload, const DeviceDescription& device,
                      const RankerInput& input, std::span<float> values);

}  // namespace tilewise::selection
