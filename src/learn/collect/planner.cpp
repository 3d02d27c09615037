#include "learn/collect/planner.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace tilewise::learn {
namespace {

constexpr std::size_t most_planned_kernels = 20'000;
constexpr std::size_t prospects_per_kernel = 40;
constexpr std::size_t unvaried_leaders = 4;

bool has_kernel(const TimedProblem& planned, const Timing& kernel) {
  return std::ranges::any_of(planned.timings, [&](const Timing& other) {
    return other.config == kernel.config && other.stream_k == kernel.stream_k &&
           other.warps == kernel.warps;
  });
}

}  // namespace

struct Planner::Prospect {
  Timing kernel;
  std::string binary;
  double log_time = 0;
  /// Gumbel noise: to take the least of noisy keys is to sample without replacement.
  double luck = 0;
  bool is_compiled = false;
  float model_score = 0;
  bool is_familiar = true;
};

void PlanOptions::check() const {
  if (kernels < 1 || kernels > most_planned_kernels) {
    reject("--kernels is {}; give a number from 1 to {}", static_cast<std::int64_t>(kernels),
           most_planned_kernels);
  }
  if (!std::isfinite(spread) || spread < 0) {
    reject("--spread is {}; give 0 or more, such as 0.15", spread);
  }
  if (!candidates.empty() && family != Family::cutlass) {
    reject("--candidates lists CUTLASS kernels; add --family cutlass");
  }
}

Planner::Planner(PlanOptions options)
    : options_(std::move(options)), family_(&collected(options_.family)) {}

TimedProblem Planner::plan(const Problem& problem) {
  TimedProblem planned{options_.family, gemm::Workload::packed(problem), options_.device};
  if (gemm::is_empty(problem) || problem.k == 0) return planned;
  Random random(Random::scramble(options_.seed) ^ planned.workload.hash());
  std::vector<Prospect> prospects = prospects_for(planned, random);
  const bool is_free = options_.candidates.empty();

  for (std::span left(prospects); !left.empty() && planned.timings.size() < options_.kernels;
       left = left.subspan(1)) {
    const std::size_t turn = planned.timings.size();
    std::swap(left.front(), draw(left, turn));
    const Prospect& drawn = left.front();
    Timing kernel = drawn.kernel;
    // A model's favourites are timed just as it would pick them.
    if (family_->vary != nullptr && is_free && turn >= unvaried_leaders && !options_.model) {
      family_->vary(kernel.config, random);
      if (planned.objection(kernel) != nullptr) kernel = drawn.kernel;
    }
    if (has_kernel(planned, kernel)) continue;
    planned.timings.push_back(kernel);
    if (!binaries_.insert(drawn.binary).second) continue;
    for (Prospect& other : left) other.is_compiled |= other.binary == drawn.binary;
    if (family_->most_per_compile > 1 && is_free) {
      carried_.push_back({"", problem, {kernel.config, kernel.stream_k}});
    }
  }
  return planned;
}

std::vector<Planner::Prospect> Planner::prospects_for(const TimedProblem& problem,
                                                      Random& random) const {
  const gemm::Workload& workload = problem.workload;
  TimedProblem all = problem;
  const bool is_free = options_.candidates.empty();
  if (is_free) all.timings = family_->prospects(workload, problem.device, random);
  for (const gemm::cutlass::Listed& listed : is_free ? carried_ : options_.candidates) {
    Timing kernel{listed.candidate.config, listed.candidate.stream_k};
    if (!listed.serves(workload.problem) || all.objection(kernel) != nullptr) continue;
    kernel.microseconds = all.predicted_microseconds(kernel);
    all.timings.push_back(kernel);
  }
  std::ranges::stable_sort(all.timings, {}, &Timing::microseconds);
  // A model's worst mistakes are among the kernels that the analytical one thinks little of.
  if (!options_.model && family_->most_per_compile == 1) {
    all.timings.resize(std::min(all.timings.size(), prospects_per_kernel * options_.kernels));
  }

  std::vector<Prospect> prospects;
  for (const Timing& kernel : all.timings) {
    const std::string binary = family_->binary(workload, kernel);
    const double luck = -std::log(1e-18 - std::log(1 - random.uniform()));
    prospects.push_back(
        {kernel, binary, std::log(kernel.microseconds), luck, binaries_.contains(binary)});
  }
  if (options_.model) {
    for (const auto& ranked : options_.model->rank(workload, problem.device, all.inputs())) {
      prospects[ranked.index].model_score = ranked.score;
      prospects[ranked.index].is_familiar = ranked.familiar;
    }
  }
  return prospects;
}

/// With a model, three kinds take turns: what it scores highest, guard or no guard; what looks
/// fast and is unfamiliar to it; and what looks fast although it has passed it over.
Planner::Prospect& Planner::draw(std::span<Prospect> prospects, std::size_t turn) const {
  if (options_.model && turn % 3 == 0) {
    return *std::ranges::max_element(prospects, {}, &Prospect::model_score);
  }
  const bool wants_unfamiliar = options_.model && turn % 3 == 1;
  const double compile_handicap = family_->most_per_compile > 1 ? 12 : 3;
  const double temperature =
      options_.spread * static_cast<double>(turn) / static_cast<double>(options_.kernels);
  return *std::ranges::min_element(prospects, {}, [&](const Prospect& one) {
    const double handicap = one.is_compiled ? 0 : compile_handicap;
    return std::pair(wants_unfamiliar && one.is_familiar,
                     one.log_time + temperature * (handicap - one.luck));
  });
}

}  // namespace tilewise::learn
