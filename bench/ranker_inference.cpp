// What the built-in rankers take to rank a shortlist, features and guard included.

#include <benchmark/benchmark.h>

#include "ops/gemm/cutlass/model.hpp"
#include "ops/ranker.hpp"

namespace tilewise::gemm {
namespace {

void rank_shortlist(benchmark::State& state, const char* kind) {
  const DeviceDescription device = find_device("h100");
  const Task task = task_of(Workload::packed({.m = 1000, .n = 4096, .k = 4096}));
  std::vector<Kernel> kernels;
  for (int i = 0; i < state.range(0); ++i) {
    const cutlass::Candidate candidate{{.swap_ab = i % 2 == 1,
                                        .tile_m = 128,
                                        .tile_n = 16 * (1 + i / 2 % 16),
                                        .tile_k = 64,
                                        .stages = 2 + i % 3,
                                        .schedule = Schedule::cooperative,
                                        .persistent = true}};
    kernels.push_back(kernel_of(candidate));
  }
  const auto ranker = ops::Ranker::built_in(cutlass::family(), kind);
  while (state.KeepRunning()) benchmark::DoNotOptimize(ranker->scores(task, kernels, device));
}

BENCHMARK_CAPTURE(rank_shortlist, mlp, "mlp")->Arg(16)->Arg(128);
BENCHMARK_CAPTURE(rank_shortlist, gbdt, "gbdt")->Arg(16)->Arg(128);

}  // namespace
}  // namespace tilewise::gemm
