// Fits the native family's analytical model, and prints its costs as the lines of
// src/device/costs.hpp. A fifth of the problems is left out, and reported apart.
//
//     native_costs_bench PREFIX DEVICE TIMINGS...
//
// Only the costs whose names start with PREFIX are fitted, so "" fits them all.

#include "base/error.hpp"
#include "cost_fitting.hpp"
#include "learn/timings.hpp"
#include "ops/gemm/sm90/rules.hpp"
#include "ops/gemm/sm90/scoring.hpp"

namespace tilewise::selection {
namespace {

/// The estimate's two costs stay as they are, since the other families were fitted with them.
void fit_to(const learn::Timings& timings, std::string_view prefix) {
  std::vector<fitting::Race<Costs>> races;
  for (const learn::TimedProblem& timed : timings.problems) {
    auto& runs = races.emplace_back().runs;
    const auto device = std::make_shared<DeviceDescription>(timed.device);
    for (const learn::Timing& timing : timed.timings) {
      const Scored scored = score(timed.workload, timing.config, timed.device);
      const auto predict_us = [&timed, device, scored](const Costs& costs) {
        device->costs = costs;
        return predict(timed.workload, scored.kernel, scored.estimate, *device).total();
      };
      runs.push_back({predict_us, timing.microseconds});
    }
  }
  std::vector<NamedConstant<Costs>> constants;
  std::ranges::copy_if(cost_fields(), std::back_inserter(constants),
                       [&](const auto& constant) { return constant.name.starts_with(prefix); });
  fitting::fit<Costs>(std::move(races), constants);
}

}  // namespace
}  // namespace tilewise::selection

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 4) reject("usage: native_costs_bench PREFIX DEVICE TIMINGS...");
  const std::vector<std::string> files(argv + 3, argv + argc);
  selection::fit_to(
      learn::read_timings(files, {.device = find_device(argv[2]), .family = learn::Family::native}),
      argv[1]);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
