#include <algorithm>

#include "learn/collect/planner.hpp"
#include "learn/collect/problems.hpp"
#include "learn/stored_timings.hpp"
#include "learn/training.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

TEST(DrawnProblems, RepeatGrowAtTheEndAndAvoidWhatIsExcluded) {
  DrawingOptions options{.kind = {.dtype = DType::e4m3},
                         .count = 200,
                         .layers = {{4096, 4096}, {1024, 512}},
                         .excluded = {{4096, 4096}}};
  const std::vector<Problem> problems = draw_problems(options);
  int of_the_layer = 0;
  for (const Problem& problem : problems) {
    EXPECT_NE(Layer(problem.n, problem.k), Layer(4096, 4096));
    EXPECT_EQ(problem.k % 16, 0);
    EXPECT_EQ(std::ranges::count(problems, problem), 1);
    of_the_layer += Layer(problem.n, problem.k) == Layer(1024, 512) ? 1 : 0;
  }
  EXPECT_GT(of_the_layer, 30);
  options.count = 50;
  EXPECT_TRUE(std::ranges::equal(draw_problems(options), std::span(problems).first(50)));
  options.seed = 2;
  EXPECT_NE(draw_problems(options).front(), problems.front());
}

TEST(DrawnProblems, GatherWhereThePicksWereBad) {
  Timings timings;
  for (const int n : {512, 1024}) {
    timings.problems.push_back(
        {.workload = gemm::Workload::packed({.m = 300, .n = n, .k = 512}),
         .timings = {{{.stages = 2}, false, n == 512 ? 10.0 : 12.0}, {{.stages = 3}, false, 11}}});
  }
  const Ordering fewest_stages = [](const TimedProblem& timed) {
    return std::vector<std::size_t>{timed.timings[0].config.stages == 2 ? 0U : 1U};
  };
  for (const Problem& problem : draw_near_misses({.count = 20}, timings, fewest_stages)) {
    EXPECT_EQ(problem.n, 1024);
    EXPECT_NEAR(problem.m, 330, 140);
  }
  EXPECT_REJECTED(draw_near_misses({.count = 999}, timings, fewest_stages), "draw fewer");
}

TEST(Planner, GivesDistinctLegalKernelsAndTheSameAgain) {
  for (const Family family : {Family::native, Family::cutlass}) {
    const PlanOptions options{family, find_device("h100"), 40};
    Planner planner(options);
    Planner twin(options);
    for (const Problem& problem : draw_problems({.count = 2})) {
      const TimedProblem planned = planner.plan(problem);
      const TimedProblem again = twin.plan(problem);
      std::set<std::string> kernels;
      for (const Timing& kernel : planned.timings) {
        EXPECT_EQ(planned.objection(kernel), nullptr);
        EXPECT_EQ(kernel.config, again.timings.at(kernels.size()).config);
        EXPECT_GE(kernel.microseconds, planned.timings.front().microseconds);
        kernels.insert(kernel_cells(family, kernel));
      }
      EXPECT_EQ(kernels.size(), 40);
    }
  }
}

TEST(Planner, TakesAModelsFavouritesAndWhatItHasNotSeen) {
  const selection::Ranker model = find_ranker("mlp", Family::cutlass);
  const TimedProblem planned =
      Planner(
          {.family = Family::cutlass, .device = find_device("h100"), .kernels = 12, .model = model})
          .plan({.m = 1000, .n = 4096, .k = 4096});
  const auto inputs = planned.inputs();
  const std::vector<float> scores = model.scores(planned.workload, planned.device, inputs);
  EXPECT_EQ(scores.front(), std::ranges::max(scores));
  for (std::size_t i = 1; i < inputs.size(); i += 3) {
    EXPECT_FALSE(model.is_familiar(planned.workload, inputs[i]));
  }
}

}  // namespace
}  // namespace tilewise::learn
