#include <algorithm>

#include "learn/collect/planner.hpp"
#include "learn/collect/problems.hpp"
#include "learn/stored_timings.hpp"
#include "learn/training.hpp"
#include "ops/gemm/family.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

std::vector<Problem> problems_of(std::span<const Task> tasks) {
  std::vector<Problem> problems;
  for (const Task& task : tasks) problems.push_back(gemm::problem_of(task));
  return problems;
}

const Task plain_kind = gemm::task_of({});

TEST(DrawnProblems, RepeatGrowAtTheEndAndAvoidWhatIsExcluded) {
  DrawingOptions options{.kind = gemm::task_of({{.dtype = DType::e4m3}}),
                         .count = 200,
                         .layers = {{4096, 4096}, {1024, 512}},
                         .excluded = {{4096, 4096}}};
  const std::vector<Problem> problems = problems_of(draw_problems(options));
  int of_the_layer = 0;
  for (const Problem& problem : problems) {
    EXPECT_NE(Layer({problem.n, problem.k}), Layer({4096, 4096}));
    EXPECT_EQ(problem.k % 16, 0);
    EXPECT_EQ(std::ranges::count(problems, problem), 1);
    of_the_layer += Layer({problem.n, problem.k}) == Layer({1024, 512}) ? 1 : 0;
  }
  EXPECT_GT(of_the_layer, 30);
  options.count = 50;
  EXPECT_TRUE(
      std::ranges::equal(problems_of(draw_problems(options)), std::span(problems).first(50)));
  options.seed = 2;
  EXPECT_NE(problems_of(draw_problems(options)).front(), problems.front());
}

TEST(DrawnProblems, GatherWhereThePicksWereBad) {
  Timings timings;
  for (const int n : {512, 1024}) {
    timings.problems.push_back(
        {.task = gemm::task_of(gemm::Workload::packed({.m = 300, .n = n, .k = 512})),
         .timings = {{{2}, n == 512 ? 10.0 : 12.0}, {{3}, 11}}});
  }
  const Ordering fewest_stages = [](const TimedProblem& timed) {
    return std::vector<std::size_t>{timed.timings[0].kernel[0] == 2 ? 0U : 1U};
  };
  for (const Problem& problem :
       problems_of(draw_near_misses({plain_kind, 20}, timings, fewest_stages))) {
    EXPECT_EQ(problem.n, 1024);
    EXPECT_NEAR(problem.m, 330, 140);
  }
  EXPECT_REJECTED(draw_near_misses({plain_kind, 999}, timings, fewest_stages), "draw fewer");
}

TEST(Planner, GivesDistinctLegalKernelsAndTheSameAgain) {
  for (const Family* family : ops::families()) {
    if (&family->facts.operation != &gemm::operation()) continue;
    const PlanOptions options{family, find_device("h100"), 40};
    Planner planner(options);
    Planner twin(options);
    for (const Task& problem : draw_problems({plain_kind, 2})) {
      const TimedProblem planned = planner.plan(problem);
      const TimedProblem again = twin.plan(problem);
      std::set<std::string> kernels;
      for (const Timing& kernel : planned.timings) {
        EXPECT_EQ(family->objection(problem, kernel.kernel, options.device), nullptr);
        EXPECT_EQ(kernel.kernel, again.timings.at(kernels.size()).kernel);
        EXPECT_GE(kernel.microseconds, planned.timings.front().microseconds);
        kernels.insert(family->cells(kernel.kernel));
      }
      Random random(0);
      const std::size_t legal = family == &gemm::mma::family()
                                    ? family->prospects(problem, options.device, random).size()
                                    : SIZE_MAX;
      EXPECT_EQ(kernels.size(), std::min<std::size_t>(legal, 40));
    }
  }
}

TEST(Planner, TakesAModelsFavouritesAndWhatItHasNotSeen) {
  const Family& family = gemm::cutlass::family();
  const auto model = ops::Ranker::built_in(family);
  const TimedProblem planned =
      Planner({.family = &family, .device = find_device("h100"), .kernels = 12, .model = model})
          .plan(gemm::task_of(gemm::Workload::packed({1000, 4096, 4096})));
  const auto scores = model->scores(planned.task, ops::kernels_of(planned.timings), planned.device);
  EXPECT_EQ(scores.front().log_speed,
            std::ranges::max(scores, {}, &ops::Score::log_speed).log_speed);
  for (std::size_t i = 1; i < scores.size(); i += 3) EXPECT_FALSE(scores[i].familiar);
}

}  // namespace
}  // namespace tilewise::learn
