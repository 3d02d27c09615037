// How well Triton kernels' configurations are picked by rankers that never saw those kernels.
//
//     unseen_kernels_bench DEVICE TIMINGS [FOLDS [ROUNDS DEPTH WIDTH]]
//
// It leaves whole groups of near twins out, in FOLDS parts (10), and trains a network on the rest.
// It prints CSV: the best time over the pick's, where each kernel weighs the same, and each of its
// problems too. The analytical model's costs are as they stand, so they have seen every kernel.

#include <fmt/core.h>

#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "learn/unseen_groups.hpp"
#include "ops/triton_ir/choice.hpp"

namespace tilewise::learn {
namespace {

using ranking::FeatureSet;

/// As `install` has them before it compiles any, but for those that failed.
Ordering choice_ordering(const ops::Ranker::Shared& ranker) {
  return [ranker](const TimedProblem& timed) {
    const auto all = triton_ir::configurations_of(timed.task);
    const triton_ir::Choice choice({all.begin(), all.end()}, timed.device, ranker);
    return ops::places_by(timed.timings.size(), [&](std::size_t i) {
      return std::ranges::find(choice.order(), triton_ir::place_of(timed.timings[i].kernel));
    });
  };
}

void print_row(std::string_view selector, std::string_view group, const Timings& timings,
               std::span<const Efficiency> all) {
  const auto labels = [&](std::size_t i) { return triton_ir::labels_of(timings.problems[i].task); };
  std::vector<std::size_t> order =
      ops::places_by(all.size(), [&](std::size_t i) { return all[i].first; });
  std::erase_if(order, [&](std::size_t i) { return group != "all" && labels(i).twins != group; });
  std::map<std::string, int> problems;
  for (const std::size_t i : order) ++problems[labels(i).kernel];
  Efficiency mean;
  double fifth = 0;
  double below = 0;
  for (const std::size_t i : order) {
    const double weight = 1.0 / static_cast<double>(problems.size() * problems[labels(i).kernel]);
    mean = {mean.first + weight * all[i].first, mean.of_3 + weight * all[i].of_3};
    if (below < 0.05) fifth = all[i].first;
    below += weight;
  }
  fmt::print("{},{},{},{},{:.4f},{:.4f},{:.4f}\n", selector, group, problems.size(), order.size(),
             mean.first, fifth, mean.of_3);
}

void study_unseen(const Timings& timings, int folds, TrainingOptions options) {
  const Ordering as_listed = [](const TimedProblem& timed) {
    return ops::places_by(timed.timings.size(), std::identity());
  };
  fmt::print("selector,twins,kernels,problems,mean,fifth_percentile,mean_best_of_3\n");
  print_row("first listed", "all", timings, efficiencies_of(timings, as_listed));
  print_row("random", "all", timings, efficiencies_of(timings, random_ordering(1)));
  const std::vector<Efficiency> analytical = efficiencies_of(timings, choice_ordering(nullptr));
  print_row("analytical", "all", timings, analytical);
  options.features = FeatureSet::structural;
  print_row("configuration only", "all", timings, efficiencies_unseen(timings, options, folds));
  options.features = FeatureSet::hardware;
  const std::vector<Efficiency> hardware =
      efficiencies_unseen(timings, options, folds, choice_ordering);
  print_row("hardware", "all", timings, hardware);

  std::set<std::string> groups;
  for (const TimedProblem& timed : timings.problems)
    groups.insert(triton_ir::labels_of(timed.task).twins);
  for (const std::string& group : groups) {
    print_row("analytical", group, timings, analytical);
    print_row("hardware", group, timings, hardware);
  }
}

}  // namespace
}  // namespace tilewise::learn

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc != 3 && argc != 4 && argc != 7)
    reject("usage: unseen_kernels_bench DEVICE TIMINGS [FOLDS [ROUNDS DEPTH WIDTH]]");
  const auto number = [&](int place, const char* name, int usual) {
    return place < argc ? static_cast<int>(parse_integer(argv[place], name)) : usual;
  };
  // As in scripts/train-models.
  auto options = ranking::TrainingOptions::defaults(ranking::Kind::mlp);
  options.rounds = number(4, "ROUNDS", 25);
  options.depth = number(5, "DEPTH", 1);
  options.width = number(6, "WIDTH", 128);
  options.learning_rate = 0.002;
  const learn::ReadingOptions reading{find_device(argv[1]), &triton_ir::family()};
  learn::study_unseen(learn::read_timings({{argv[2]}}, reading), number(3, "FOLDS", 10), options);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
