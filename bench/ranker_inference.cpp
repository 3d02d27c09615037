// What the built-in rankers take to rank a shortlist, features and guard included.

#include <benchmark/benchmark.h>

#include "ops/learned/ranker.hpp"

namespace tilewise::selection {
namespace {

void rank_shortlist(benchmark::State& state, RankerKind kind) {
  const DeviceDescription device = find_device("h100");
  const auto workload = gemm::Workload::packed({.m = 1000, .n = 4096, .k = 4096});
  std::vector<RankerInput> inputs;
  for (int i = 0; i < state.range(0); ++i) {
    const cutlass::Candidate candidate{{.swap_ab = i % 2 == 1,
                                        .tile_m = 128,
                                        .tile_n = 16 * (1 + i / 2 % 16),
                                        .tile_k = 64,
                                        .stages = 2 + i % 3,
                                        .schedule = Schedule::cooperative,
                                        .persistent = true}};
    inputs.emplace_back(candidate, cutlass::estimate(workload, candidate, device));
  }
  const Ranker* ranker = Ranker::embedded("cutlass", kind);
  while (state.KeepRunning()) benchmark::DoNotOptimize(ranker->rank(workload, device, inputs));
}

BENCHMARK_CAPTURE(rank_shortlist, mlp, RankerKind::mlp)->Arg(16)->Arg(128);
BENCHMARK_CAPTURE(rank_shortlist, gbdt, RankerKind::gbdt)->Arg(16)->Arg(128);

}  // namespace
}  // namespace tilewise::selection
