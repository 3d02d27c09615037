#include "learn/unseen_groups.hpp"

#include <map>

#include "base/error.hpp"

namespace tilewise::learn {
namespace {

/// Each problem's fold. The largest groups are dealt first, each to the smallest fold so far.
std::vector<std::size_t> folds_by_group(const Timings& timings, std::size_t folds) {
  std::map<std::string, std::vector<std::size_t>> named;
  for (std::size_t i = 0; i < timings.problems.size(); ++i) {
    const Task& task = timings.problems[i].task;
    named[task.operation().group(task)].push_back(i);
  }
  if (named.size() < 2) reject("the timings are all of one group, so none can be left out");
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [name, members] : named) groups.push_back(std::move(members));
  std::ranges::stable_sort(groups, std::greater(), [](const auto& one) { return one.size(); });
  std::vector<std::size_t> sizes(std::min(folds, groups.size()));
  std::vector<std::size_t> fold_of(timings.problems.size());
  for (const std::vector<std::size_t>& members : groups) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += members.size();
    for (const std::size_t member : members) fold_of[member] = smallest - sizes.begin();
  }
  return fold_of;
}

Efficiency efficiency_on(TimedProblem timed, const Ordering& ordering) {
  // They come fastest first, which would break every tie in the selector's favour.
  const double best = timed.timings.front().microseconds;
  std::ranges::sort(timed.timings, {}, &Timing::kernel);
  const std::vector<std::size_t> order = ordering(timed);
  const auto share = [&](std::size_t place) { return best / timed.timings[place].microseconds; };
  const auto leaders = std::span(order).first(std::min<std::size_t>(3, order.size()));
  return {share(order[0]), share(std::ranges::max(leaders, {}, share))};
}

}  // namespace

std::vector<Efficiency> efficiencies_of(const Timings& timings, const Ordering& ordering) {
  std::vector<Efficiency> all;
  for (const TimedProblem& timed : timings.problems) all.push_back(efficiency_on(timed, ordering));
  return all;
}

std::vector<Efficiency> efficiencies_unseen(
    const Timings& timings, const TrainingOptions& options, int folds,
    const std::function<Ordering(ops::Ranker::Shared)>& ordering_by) {
  if (folds < 2) reject("there must be at least 2 folds, not {}", folds);
  const std::vector<std::size_t> fold_of = folds_by_group(timings, folds);
  std::vector<Efficiency> all(fold_of.size());
  for (std::size_t fold = 0; fold <= std::ranges::max(fold_of); ++fold) {
    Timings seen{timings.origins};
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (fold_of[i] != fold) seen.problems.push_back(timings.problems[i]);
    }
    const Ordering ordering = ordering_by(std::make_shared<ops::Ranker>(
        ops::Ranker{timings.family(), train(seen, options).model, "a fold's model"}));
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (fold_of[i] == fold) all[i] = efficiency_on(timings.problems[i], ordering);
    }
  }
  return all;
}

}  // namespace tilewise::learn
