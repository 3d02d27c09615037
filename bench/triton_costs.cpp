// Fits the Triton family's analytical model, and prints its costs as the lines of
// src/select/triton/costs.hpp. A fifth of the problems is left out, and reported apart.
//
//     triton_costs_bench DEVICE TIMINGS...

#include "base/error.hpp"
#include "cost_fitting.hpp"
#include "learn/timings.hpp"
#include "select/triton/model.hpp"

namespace tilewise::selection::triton {
namespace {

#define TILEWISE_TRITON_COST(name, value) {#name, &Costs::name},
constexpr NamedConstant<Costs> constants[] = {TILEWISE_TRITON_COSTS(TILEWISE_TRITON_COST)};
#undef TILEWISE_TRITON_COST

struct Run {
  Rated rated;
  double log_time = 0;
};

struct Race {
  static constexpr int sampling = 6;

  const learn::TimedProblem* problem = nullptr;
  std::vector<Run> runs;

  Eigen::ArrayXd predicted(const Costs& costs) const {
    return Eigen::ArrayXd::NullaryExpr(std::ssize(runs), [&](Eigen::Index i) {
      const Rated& rated = runs[i].rated;
      return std::log(predict(problem->workload.problem, rated.candidate, rated.estimate,
                              problem->device, costs)
                          .total());
    });
  }
};

void fit_to(const learn::Timings& timings) {
  std::vector<Race> races;
  for (const learn::TimedProblem& timed : timings.problems) {
    Race& race = races.emplace_back(Race{&timed});
    for (const learn::Timing& timing : timed.timings) {
      race.runs.push_back(
          {rate(timed.workload, timing.as_triton(), timed.device), std::log(timing.microseconds)});
    }
  }
  fitting::fit<Costs>(std::move(races), constants);
}

}  // namespace
}  // namespace tilewise::selection::triton

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 3) reject("usage: triton_costs_bench DEVICE TIMINGS...");
  const std::vector<std::string> files(argv + 2, argv + argc);
  selection::triton::fit_to(learn::read_timings(
      files, {.device = find_device(argv[1]), .family = learn::Family::triton}));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
