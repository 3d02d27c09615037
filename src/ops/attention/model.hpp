#pragma once

// What a kernel makes the hardware do, and the time and the features that follow.

#include "ops/attention/attention.hpp"
#include "ops/attention/costs.hpp"

namespace tilewise::attention {

struct Estimate {
  Estimate(const AttentionProblem& problem, const Config& config, const DeviceDescription& device);

  const AttentionProblem& problem;
  const Config config;
  const DeviceDescription& device;
  const kernel::attention::Spec spec = spec_of(problem, config);

  double row_tiles;
  /// A block's real rows.
  double rows;
  double blocks;
  int blocks_per_sm;
  /// Clusters leave some SMs over.
  double usable_sms;
  double resident_blocks;
  /// On average, and for the busiest warp with the new tokens' step.
  double block_steps;
  double warp_steps;
  /// A block's trips to memory for its queries, keys and values, and rounds of merging.
  double passes;
  double merges;
};

ops::Prediction predict(const Estimate& estimate, const Costs& costs);

// clang-format off
inline constexpr std::string_view feature_names[] = {
    "batch", "context", "kv_heads", "rows", "head_size", "tokens",
    "tile_rows", "warps", "stages", "cluster", "parts",
    "dram_time", "row_tiles", "blocks_per_sm", "sm_blocks", "balance", "waves", "last_wave_fill",
    "sm_warps", "warp_steps", "step_fill", "in_flight", "feed_time", "latency_time", "passes",
    "merges"};
// clang-format on
constexpr std::size_t structural_features = 11;

std::vector<double> features_of(const Estimate& estimate);

}  // namespace tilewise::attention
