#pragma once

// The last stage of the native family's funnel: a learned ranker orders the analytical model's
// leaders, within what it was trained on.

#include <optional>
#include <string>
#include <vector>

#include "ops/gemm/judge.hpp"
#include "ops/gemm/sm90/scoring.hpp"

namespace tilewise::selection {

struct Choice {
  Scored scored;
  /// The analytical model's time, as the ranker corrects it.
  double microseconds = 0;
};

struct Chooser {
  /// Without one, the analytical model decides.
  std::optional<Ranker> ranker;
  /// Whether the analytical model takes over outside what the ranker was trained on.
  bool falls_back = true;

  /// With the built-in ranker, as `matmul` chooses.
  static const Chooser& automatic();

  /// Up to `count` kernels, fastest first. The first is the same for any count, so a long list
  /// leaves out the few that the funnel passed over although they seem faster.
  std::vector<Choice> choose(const gemm::Workload& workload, const DeviceDescription& device,
                             std::size_t count) const;

  Judge judge(const gemm::Workload& workload, const DeviceDescription& device) const;
};

}  // namespace tilewise::selection
