// The built-in selectors against measured times, within a little of the figures in the docs.

#include "learn/evaluation.hpp"
#include "ops/gemm/family.hpp"
#include "ops/selector.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

Timings h100_timings(const std::string& file) {
  return read_timings({&file, 1}, {.device = find_device("h100")});
}

double percent_regret(const Timings& timings, const Ordering& ordering) {
  double sum = 0;
  for (const Regrets& regrets : regrets_of(timings, ordering)) sum += regrets.first;
  return 100 * sum / static_cast<double>(timings.problems.size());
}

TEST(Regret, OfTheDefaultNativePickAgainstASearch) {
  const Timings searched = h100_timings("bench/results/h100_searched.csv.gz");
  ASSERT_EQ(searched.problems.size(), 120);
  const ops::Selector selector{&searched.family()};
  std::vector<double> regrets;
  for (const TimedProblem& timed : searched.problems) {
    const Kernel pick = selector.select(timed.task, timed.device, 1).picks.front().kernel;
    const auto found = std::ranges::find(timed.timings, pick, &Timing::kernel);
    ASSERT_NE(found, timed.timings.end())
        << "no search timed the pick for " << timed.task.describe();
    regrets.push_back(100 * (found->microseconds / timed.timings.front().microseconds - 1));
  }
  EXPECT_LT(std::reduce(regrets.begin(), regrets.end()) / static_cast<double>(regrets.size()), 1.5);
  EXPECT_LT(std::ranges::max(regrets), 11.5);
}

TEST(Regret, OfCutlassSelectorsOnTheValidationProblems) {
  const Timings timings = h100_timings("models/data/cutlass/validation_times.csv.gz");
  EXPECT_LT(percent_regret(timings, analytical_ordering()), 4.3);
  EXPECT_LT(percent_regret(timings, ranker_ordering(ops::Ranker::built_in(timings.family()))), 1.9);
  EXPECT_LT(
      percent_regret(timings, ranker_ordering(ops::Ranker::built_in(timings.family(), "gbdt"))),
      1.9);
}

TEST(Regret, OfTritonSelectorsOnTheValidationProblems) {
  const Timings timings = h100_timings("models/data/triton/validation_times.csv.gz");
  EXPECT_LT(percent_regret(timings, analytical_ordering()), 2.4);
  EXPECT_LT(percent_regret(timings, ranker_ordering(ops::Ranker::built_in(timings.family()))), 1.1);
}

}  // namespace
}  // namespace tilewise::learn
