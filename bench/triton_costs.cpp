// Fits the Triton family's analytical model, and prints its costs as the lines of
// src/ops/gemm/triton/costs.hpp. A fifth of the problems is left out, and reported apart.
//
//     triton_costs_bench DEVICE TIMINGS...

#include "base/error.hpp"
#include "cost_fitting.hpp"
#include "learn/timings.hpp"
#include "ops/gemm/triton/model.hpp"

namespace tilewise::selection::triton {
namespace {

#define TILEWISE_TRITON_COST(name, value) {#name, &Costs::name},
constexpr NamedConstant<Costs> constants[] = {TILEWISE_TRITON_COSTS(TILEWISE_TRITON_COST)};
#undef TILEWISE_TRITON_COST

void fit_to(const learn::Timings& timings) {
  std::vector<fitting::Race<Costs>> races;
  for (const learn::TimedProblem& timed : timings.problems) {
    auto& runs = races.emplace_back().runs;
    for (const learn::Timing& timing : timed.timings) {
      const Rated rated = rate(timed.workload, timing.as_triton(), timed.device);
      const auto predict_us = [&timed, rated](const Costs& costs) {
        return predict(timed.workload.problem, rated.candidate, rated.estimate, timed.device, costs)
            .total();
      };
      runs.push_back({predict_us, timing.microseconds});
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
