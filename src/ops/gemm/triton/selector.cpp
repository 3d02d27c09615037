#include "ops/gemm/triton/selector.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/gemm/explain.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::selection::triton {
namespace {

std::vector<Choice> by_predicted_time(const gemm::Workload& workload,
                                      const DeviceDescription& device,
                                      std::span<const gemm::triton::Listed> listed) {
  if (const char* reason = gemm::triton::objection(workload, device)) {
    reject("the Triton family can't run {} on {}: {}", gemm::describe(workload.problem),
           device.name, reason);
  }
  std::vector<Choice> legal;
  std::string trouble = "there are none";
  for (std::size_t index = 0; index < listed.size(); ++index) {
    const auto& [name, candidate] = listed[index];
    if (const char* reason = gemm::triton::objection(workload, candidate, device)) {
      trouble = fmt::format("for candidate {}, {}", name, reason);
    } else {
      legal.push_back({rate(workload, candidate, device), index, name});
    }
  }
  if (legal.empty()) {
    reject("no Triton candidate can run {}: {}", gemm::describe(workload.problem), trouble);
  }
  std::ranges::stable_sort(legal, {}, [](const Choice& one) { return one.rated.microseconds(); });
  return legal;
}

RankerInput input_of(const Choice& choice) {
  return {choice.rated.candidate, choice.rated.estimate};
}

/// A ranker puts kernels unlike those it has seen last, which is wrong if the best is one of them.
std::string doubt_about(const Ranker& ranker, const gemm::Workload& workload,
                        const DeviceDescription& device, const Choice& favourite) {
  std::string doubt = ranker.objection(workload, device);
  if (doubt.empty() && !ranker.is_familiar(workload, input_of(favourite))) {
    return "it was trained on no kernel like " + describe(favourite.rated.candidate);
  }
  return doubt;
}

std::vector<Choice> by_score(const Ranker& ranker, const gemm::Workload& workload,
                             const DeviceDescription& device, std::span<const Choice> choices) {
  std::vector<RankerInput> inputs;
  inputs.reserve(choices.size());
  for (const Choice& choice : choices) inputs.push_back(input_of(choice));
  std::vector<Choice> ranked;
  ranked.reserve(choices.size());
  for (const Ranked& one : ranker.rank(workload, device, inputs)) {
    ranked.push_back(choices[one.index]);
  }
  return ranked;
}

Scored as_scored(const Rated& rated) {
  Scored scored{rated.estimate.kernel, rated.estimate.common, rated.prediction};
  scored.kernel.config = rated.candidate.config();
  return scored;
}

}  // namespace

Selection select(const gemm::Workload& workload, const DeviceDescription& device,
                 std::span<const gemm::triton::Listed> listed, const Ranker* ranker,
                 bool falls_back) {
  std::vector<Choice> picks = by_predicted_time(workload, device, listed);
  const Judge judge{ranker, falls_back,
                    ranker != nullptr ? doubt_about(*ranker, workload, device, picks.front()) : ""};
  if (judge.ranker() != nullptr) picks = by_score(*judge.ranker(), workload, device, picks);
  return {std::move(picks), judge};
}

std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Selection& selection) {
  const Rated& pick = selection.picks.front().rated;
  const gemm::triton::Resources& resources = pick.estimate.resources;
  std::vector<Contender> contenders;
  for (const Choice& choice : selection.picks) {
    contenders.push_back({as_scored(choice.rated), describe(choice.rated.candidate)});
  }
  std::string text = explain_pick(workload, device, contenders.front());
  text += labelled("code", fmt::format("{}, {}; about {} registers a thread, {} of them spilled",
                                       resources.uses_wgmma ? "wgmma" : "mma.sync",
                                       resources.pipelined ? "pipelined" : "not pipelined",
                                       resources.registers, resources.spilled_registers));
  if (pick.estimate.part_bytes > 0) {
    text +=
        labelled("parts", fmt::format("{} tiles' k is cut into {:.1f} parts each, of {:.0f} KiB "
                                      "in all",
                                      pick.estimate.launch.shared_tiles, pick.estimate.peers,
                                      pick.estimate.part_bytes / 1024));
  }
  return text + labelled("selector", selection.account) + explain_rivals(contenders);
}

}  // namespace tilewise::selection::triton
