// How much slower the default pick is than the best native kernel that a search has found.
//
//     native_searches_bench PROBLEMS > searched.csv
//     native_regret_bench searched.csv          or a store of `tilewise tune --gemm`
//
// The least of many noisy times is partly luck, so the leaders and the pick are timed again, in
// turn.

#include <fmt/core.h>

#include <algorithm>

#include "jit/gpu.hpp"
#include "learn/timings.hpp"
#include "measure/gpu_timer.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/testbed.hpp"
#include "ops/selector.hpp"

namespace tilewise {
namespace {

constexpr std::size_t retimed_leaders = 6;
constexpr int retiming_rounds = 7;

std::vector<double> time_in_turn(const gemm::Workload& workload, std::span<const Config> configs,
                                 int launches, gemm::Testbed& testbed,
                                 const measure::GpuTimer& timer) {
  std::vector<gemm::Call> calls;
  for (const Operands& operands : testbed.lay_out(workload.problem, launches + 1))
    calls.push_back(gemm::make_call(workload.problem, operands));
  std::vector<measure::Burst> bursts;
  for (const Config& config : configs) {
    const gemm::native::Launcher launcher = jit::Gpu::current().prepare(workload, config);
    const auto launch = [&](cuda::StreamHandle stream, int i) { launcher(calls[i], stream); };
    bursts.push_back(timer.capture(launch, {.launches = launches}));
  }
  return measure::interleaved_medians(bursts, retiming_rounds);
}

void report_regrets(const std::string& file) {
  const DeviceDescription& device = jit::Gpu::current().device();
  gemm::Testbed testbed;
  const measure::GpuTimer timer;
  const ops::Family* native = &gemm::sm90::family();
  const learn::Timings searched = learn::read_timings({{file}}, {device, native});
  double sums[2] = {};
  fmt::print("problem,searched,best_us,regret_percent,analytical_regret_percent\n");
  for (const learn::TimedProblem& problem : searched.problems) {
    std::vector<Config> configs;
    for (const ops::Selector& selector : {ops::Selector{native}, {native, nullptr}})
      configs.push_back(
          gemm::config_of(selector.select(problem.task, device, 1).picks.front().kernel));
    for (std::size_t i = 0; i < std::min(retimed_leaders, problem.timings.size()); ++i)
      configs.push_back(gemm::config_of(problem.timings[i].kernel));

    const int launches = measure::burst_launches(problem.timings.front().microseconds);
    const std::vector<double> times =
        time_in_turn(gemm::workload_of(problem.task), configs, launches, testbed, timer);
    const double best = std::ranges::min(times);
    const auto regret = [&](std::size_t i) { return 100 * (times[i] / best - 1); };
    sums[0] += regret(0);
    sums[1] += regret(1);
    fmt::print("{},{},{:.2f},{:.2f},{:.2f}\n", gemm::size_text(gemm::problem_of(problem.task)),
               problem.timings.size(), best, regret(0), regret(1));
  }
  const auto count = static_cast<double>(searched.problems.size());
  fmt::print(stderr, "{} problems on {}: mean regret {:.2f}%, and {:.2f}% without the ranker\n",
             count, device.product, sums[0] / count, sums[1] / count);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  if (argc != 2) throw tilewise::InputError("usage: native_regret_bench TIMINGS");
  tilewise::report_regrets(argv[1]);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
