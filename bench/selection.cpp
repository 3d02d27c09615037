// How long selection takes on one core: for a new problem, and for a repeated one.

#include <benchmark/benchmark.h>

#include "ops/gemm/family.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/selector.hpp"
#include "tilewise/select.hpp"

namespace tilewise {
namespace {

const std::vector<Problem>& shapes() {
  static const std::vector<Problem> problems = gemm::problems_in(Table::read("bench/shapes.csv"));
  return problems;
}

/// The funnel itself, which remembers nothing.
void new_problem(benchmark::State& state) {
  const DeviceDescription device = find_device("h100");
  const ops::Selector selector{&gemm::sm90::family()};
  std::size_t index = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Problem& problem = shapes()[index++ % shapes().size()];
    benchmark::DoNotOptimize(
        selector.select(gemm::task_of(gemm::Workload::packed(problem)), device, 1));
  }
}
BENCHMARK(new_problem)->Unit(benchmark::kMicrosecond);

/// A large problem has the most tilings, and a middling one the most splits.
void new_problem_of_size(benchmark::State& state) {
  const DeviceDescription device = find_device("h100");
  const ops::Selector selector{&gemm::sm90::family()};
  const auto workload = gemm::Workload::packed({state.range(0), state.range(1), state.range(2)});
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(selector.select(gemm::task_of(workload), device, 1));
}
BENCHMARK(new_problem_of_size)
    ->Args({8192, 8192, 8192})
    ->Args({520, 1280, 8192})
    ->Args({256, 4096, 4096})
    ->Unit(benchmark::kMicrosecond);

void repeated_problem(benchmark::State& state) {
  const Device device = Device::named("h100");
  for (const Problem& problem : shapes()) select(problem, device);
  std::size_t index = 0;
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(select(shapes()[index++ % shapes().size()], device));
  }
}
BENCHMARK(repeated_problem);

}  // namespace
}  // namespace tilewise
