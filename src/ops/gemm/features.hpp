#pragma once

// What a ranker sees of a kernel on a problem. Nothing here knows a family, or reads the
// analytical model's fitted costs: refitting those must not change what a stored model means.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/gemm/input.hpp"

namespace tilewise::selection {

/// `structural` is the problem and the configuration as written. `hardware` adds the estimates.
enum class FeatureSet : unsigned char { structural, hardware };

/// The structural features come first. Models name those that they use, so a feature whose meaning
/// changes must get a new name.
std::span<const std::string_view> feature_names(FeatureSet set = FeatureSet::hardware);

/// The names' places in `feature_names()`. Throws InputError, starting with `origin`, for others.
std::vector<std::size_t> feature_columns(std::span<const std::string> names,
                                         std::string_view origin);

/// A row for each input, of those `columns` of `feature_names()`. All values are finite.
std::vector<float> feature_rows(const gemm::Workload& workload, const DeviceDescription& device,
                                std::span<const RankerInput> inputs,
                                std::span<const std::size_t> columns);

}  // namespace tilewise::selection
