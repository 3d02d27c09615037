// Selection from the whole CUTLASS space, on bench/shapes.csv: how long it takes on one core, and
// what the funnel loses against scoring everything.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <ctime>

#include "ops/gemm/cutlass/space.hpp"
#include "ops/gemm/family.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/selector.hpp"

namespace tilewise::gemm::cutlass {
namespace {

std::vector<Task> runnable_shapes(const DeviceDescription& device) {
  std::vector<Task> workloads;
  for (const Problem& problem : gemm::problems_in(Table::read("bench/shapes.csv"))) {
    const auto workload = gemm::Workload::packed(problem);
    if (refusal(workload, device) == nullptr) workloads.push_back(task_of(workload));
  }
  return workloads;
}

void funnel(benchmark::State& state, const char* kind) {
  const DeviceDescription device = find_device("h100");
  const ops::Selector selector{&family(), ops::Ranker::built_in(family(), kind), false};
  const std::vector<Task> workloads = runnable_shapes(device);
  // Each problem's quickest time, since a slow one is mostly another process's doing.
  std::vector<std::clock_t> ticks(workloads.size(), CLOCKS_PER_SEC);
  std::size_t turn = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const std::size_t index = turn++ % workloads.size();
    const std::clock_t before = std::clock();
    benchmark::DoNotOptimize(selector.select(workloads[index], device, 1));
    ticks[index] = std::min(ticks[index], std::clock() - before);
  }
  ticks.resize(std::min(turn, ticks.size()));
  state.counters["slowest_problem_us"] =
      1e6 * static_cast<double>(std::ranges::max(ticks)) / CLOCKS_PER_SEC;
}
BENCHMARK_CAPTURE(funnel, analytical, "analytical")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(funnel, gbdt, "gbdt")->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(funnel, mlp, "mlp")->Unit(benchmark::kMicrosecond);

/// Every fifth shape. The loss is in predicted time.
void whole_space(benchmark::State& state) {
  const DeviceDescription device = find_device("h100");
  const std::vector<Task> workloads = runnable_shapes(device);
  double total = 0;
  double worst = 0;
  std::size_t turn = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Task& task = workloads[5 * turn++ % workloads.size()];
    const double best = family().scan(task, device, nullptr, 1).front().microseconds;
    const ops::Selection selection = ops::Selector{&family(), nullptr}.select(task, device, 1);
    const double loss = 100 * (selection.picks.front().microseconds / best - 1);
    total += loss;
    worst = std::max(worst, loss);
  }
  double candidates = 0;
  gemm::cutlass::each_candidate(workload_of(workloads.front()), device,
                                [&](const Candidate&) { ++candidates; });
  state.counters["candidates"] = candidates;
  state.counters["mean_loss_percent"] = total / static_cast<double>(turn);
  state.counters["worst_loss_percent"] = worst;
}
BENCHMARK(whole_space)->Iterations(24)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tilewise::gemm::cutlass
