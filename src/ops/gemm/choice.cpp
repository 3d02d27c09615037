#include "ops/gemm/choice.hpp"

#include <algorithm>
#include <cmath>

#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/sm90/rules.hpp"
#include "ops/learned/ranker_model.hpp"

namespace tilewise::selection {
namespace {

/// The rest is the analytical model's, which keeps the ranker in check far from its data.
constexpr double learned_share = 0.8;

/// Log times, but for a constant that a ranker never learns.
std::vector<double> learned_log_times(const Ranker& ranker, const gemm::Workload& workload,
                                      const DeviceDescription& device,
                                      std::span<const Scored> kernels) {
  std::vector<RankerInput> inputs;
  inputs.reserve(kernels.size());
  for (const Scored& scored : kernels) inputs.emplace_back(scored.kernel, scored.estimate);
  std::vector<double> logs;
  logs.reserve(kernels.size());
  for (const float score : ranker.scores(workload, device, inputs))
    logs.push_back(-ranker.model().log_speed(score));
  return logs;
}

/// In the kernels' order. On the first `anchors`, the corrections cancel out.
std::vector<double> corrected_times(const Ranker* ranker, const gemm::Workload& workload,
                                    const DeviceDescription& device,
                                    std::span<const Scored> kernels, std::size_t anchors) {
  std::vector<double> times(kernels.size());
  std::ranges::transform(kernels, times.begin(), &Scored::microseconds);
  if (ranker == nullptr) return times;
  std::vector<double> corrections = learned_log_times(*ranker, workload, device, kernels);
  double shared = 0;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    corrections[i] -= std::log(times[i]);
    if (i < anchors) shared += corrections[i] / static_cast<double>(anchors);
  }
  for (std::size_t i = 0; i < kernels.size(); ++i)
    times[i] *= std::exp(learned_share * (corrections[i] - shared));
  return times;
}

void append_others(const gemm::Workload& workload, const DeviceDescription& device,
                   std::size_t count, std::vector<Scored>& kernels) {
  const std::vector<Scored> known = kernels;
  for (const Scored& scored : rank(workload, device, count)) {
    if (std::ranges::find(known, scored.config(), &Scored::config) == known.end())
      kernels.push_back(scored);
  }
}

}  // namespace

const Chooser& Chooser::automatic() {
  static const Chooser chooser = [] {
    const Ranker* built_in = Ranker::preferred("native");
    return built_in != nullptr ? Chooser{*built_in} : Chooser{};
  }();
  return chooser;
}

std::vector<Choice> Chooser::choose(const gemm::Workload& workload, const DeviceDescription& device,
                                    std::size_t count) const {
  std::vector<Scored> kernels = finalists(workload, device);
  const std::size_t leaders = kernels.size();
  constexpr std::size_t spare = 500;
  if (count > leaders) append_others(workload, device, count + spare, kernels);
  const std::vector<double> times =
      corrected_times(judge(workload, device).ranker(), workload, device, kernels, leaders);

  const double least = *std::min_element(times.begin(), times.begin() + leaders);
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (times[i] >= least) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(times[i], i); });
  order.resize(std::min(order.size(), count));
  std::vector<Choice> choices;
  choices.reserve(order.size());
  for (const std::size_t i : order) choices.push_back({kernels[i], times[i]});
  return choices;
}

Judge Chooser::judge(const gemm::Workload& workload, const DeviceDescription& device) const {
  if (!ranker) return {};
  // Its features are relative to the description's rates, so it serves any Hopper GPU.
  return {&*ranker, falls_back,
          gemm::native::suits_hopper(workload, device)
              ? ranker->model().problems.objection(workload)
              : "it ranks only the Hopper kernels"};
}

}  // namespace tilewise::selection
