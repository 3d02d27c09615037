#pragma once

// What a ranker sees of a configuration. None of it depends on a name.

#include "ops/triton_ir/model.hpp"

namespace tilewise::triton_ir {

/// The structural ones come first: the problem's bytes, and the configuration as it was written.
std::span<const std::string_view> feature_names(ranking::FeatureSet set);

/// A row of all the features for each of a problem's configurations. Some compare it with the one
/// that the analytical model prefers.
std::vector<std::vector<float>> features_of(std::span<const Configuration> all, double bytes,
                                            const DeviceDescription& device);

}  // namespace tilewise::triton_ir
