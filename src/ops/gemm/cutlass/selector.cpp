#include "ops/gemm/cutlass/selector.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "ops/gemm/cutlass/emit.hpp"
#include "ops/gemm/names.hpp"
#include "ops/learned/ranker_model.hpp"

namespace tilewise::selection::cutlass {
namespace {

/// Of a million kernels, the one with the highest score tends to be one that the ranker overrates.
/// The analytical model errs elsewhere, so it gets this share of the verdict. It was chosen on
/// kernels and problems that were both left out of training.
constexpr double analytical_share = 0.3;

/// With no ranker, the analytical model's.
Ranking ranking_by(const Ranker* ranker, const gemm::Workload& workload,
                   const DeviceDescription& device, std::optional<double> share = std::nullopt) {
  if (ranker == nullptr) return by_predicted_time;
  return [ranker, share, &workload, &device](std::span<const Rated> candidates) {
    std::vector<RankerInput> inputs;
    inputs.reserve(candidates.size());
    for (const Rated& rated : candidates) inputs.emplace_back(rated.candidate, rated.estimate);
    std::vector<Ranked> ranked = ranker->rank(workload, device, inputs);
    if (share) {
      for (Ranked& one : ranked) {
        const double analytical = -std::log(candidates[one.index].microseconds());
        one.score =
            static_cast<float>(std::lerp(ranker->model().log_speed(one.score), analytical, *share));
      }
      std::ranges::stable_sort(ranked, std::greater{}, &Ranked::score);
    }
    std::vector<std::size_t> order(ranked.size());
    std::ranges::transform(ranked, order.begin(), &Ranked::index);
    return order;
  };
}

const char* stock_objection(const Selector& selector, const Candidate& candidate) {
  return selector.stock_only ? gemm::cutlass::library_objection(candidate) : nullptr;
}

std::vector<Choice> from_list(const Selector& selector, const Ranking& ranking,
                              const gemm::Workload& workload, const DeviceDescription& device,
                              std::size_t count) {
  std::vector<Rated> legal;
  std::vector<std::string_view> names;
  std::string trouble = "none is for its types, layouts and epilogue";
  for (const gemm::cutlass::Listed& row : selector.listed) {
    if (!row.serves(workload.problem)) continue;
    const char* reason = gemm::cutlass::objection(workload, row.candidate, device);
    if (reason == nullptr) reason = stock_objection(selector, row.candidate);
    if (reason != nullptr) {
      trouble = fmt::format("for candidate {}, {}", row.name, reason);
      continue;
    }
    legal.push_back(rate(workload, row.candidate, device));
    names.emplace_back(row.name);
  }
  if (legal.empty()) {
    reject("no kernel in {} can run {}: {}", selector.list_origin, gemm::describe(workload.problem),
           trouble);
  }
  std::vector<Choice> picks;
  for (const std::size_t index : ranking(legal)) {
    if (picks.size() < count) picks.push_back({legal[index], std::string(names[index])});
  }
  return picks;
}

/// May be empty.
std::vector<Choice> from_space(const Selector& selector, const Ranker* judge, bool guarded,
                               const gemm::Workload& workload, const DeviceDescription& device,
                               std::size_t count) {
  const Ranker* guard = guarded ? judge : nullptr;
  const Filter admits = [&](const Rated& rated) {
    return stock_objection(selector, rated.candidate) == nullptr &&
           (guard == nullptr || guard->is_familiar(workload, {rated.candidate, rated.estimate}));
  };
  const Ranking ranking = ranking_by(judge, workload, device, guarded ? analytical_share : 0);
  std::vector<Choice> picks;
  for (const Rated& rated : rank(workload, device, count, ranking, admits)) {
    picks.push_back({rated, ""});
  }
  return picks;
}

}  // namespace

Selection Selector::select(const gemm::Workload& workload, const DeviceDescription& device,
                           std::size_t count) const {
  if (const char* reason = gemm::cutlass::objection(workload, device)) {
    reject("the CUTLASS family can't run {} on {}: {}; try the native family",
           gemm::describe(workload.problem), device.name, reason);
  }
  Judge judge{ranker ? &*ranker : nullptr, falls_back,
              ranker ? ranker->objection(workload, device) : ""};
  if (!listed.empty()) {
    return {from_list(*this, ranking_by(judge.ranker(), workload, device), workload, device, count),
            judge, " ranked " + list_origin};
  }
  std::vector<Choice> picks = from_space(*this, judge.ranker(), guarded, workload, device, count);
  if (picks.empty() && judge.ranker() != nullptr) {
    if (judge.doubt.empty()) judge.doubt = "it was trained on no kernel like the legal ones";
    picks = from_space(*this, judge.ranker(), false, workload, device, count);
  }
  if (picks.empty()) {
    reject(
        "no CUTLASS tile for {} is a multiple of {} along m and {} along n; one side is a multiple "
        "of 64 and the other of 16, up to 256, so relax the block multiples",
        gemm::describe(workload.problem), workload.constraints.block_multiple_m,
        workload.constraints.block_multiple_n);
  }
  return {std::move(picks), judge, " ranked a shortlist of the whole space"};
}

}  // namespace tilewise::selection::cutlass
