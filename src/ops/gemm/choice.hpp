#pragma once

// The native family's selector, in the terms that the runtime uses.

#include "ops/gemm/sm90/scoring.hpp"
#include "ops/selector.hpp"

namespace tilewise::selection {

struct Choice {
  Scored scored;
  /// The analytical model's time, as the ranker corrects it.
  double microseconds = 0;
};

struct Judge {
  const ops::Selector& selector;
  ops::Selection selection;

  const ops::Ranker* ranker() const { return selection.ranker; }
  std::string_view name() const { return selection.picked_by(); }
  std::string account(std::string_view /*deed*/) const { return selector.account(selection); }
};

struct Chooser {
  ops::Selector selector{&gemm::sm90::family(), nullptr};

  /// With the built-in ranker, as `matmul` chooses.
  static const Chooser& automatic() {
    static const Chooser chooser{{&gemm::sm90::family()}};
    return chooser;
  }

  /// Up to `count` kernels, fastest first.
  std::vector<Choice> choose(const Workload& workload, const DeviceDescription& device,
                             std::size_t count) const {
    std::vector<Choice> choices;
    for (const Rated& pick : selector.select(task_of(workload), device, count).picks) {
      choices.push_back({score(workload, config_of(pick.kernel), device), pick.microseconds});
    }
    return choices;
  }

  /// As the ranker corrects them, in the kernels' order.
  std::vector<double> times(const Workload& workload, const DeviceDescription& device,
                            std::span<const Scored> kernels) const {
    std::vector<Rated> rated;
    for (const Scored& one : kernels) rated.push_back({kernel_of(one.config()), one.prediction});
    if (rated.empty()) return {};
    const std::vector<Rated> picks = selector.select_among(task_of(workload), device, rated).picks;
    std::vector<double> all;
    for (const Rated& one : rated)
      all.push_back(std::ranges::find(picks, one.kernel, &Rated::kernel)->microseconds);
    return all;
  }

  Judge judge(const Workload& workload, const DeviceDescription& device) const {
    return {selector, selector.select(task_of(workload), device, 1)};
  }
};

}  // namespace tilewise::selection
