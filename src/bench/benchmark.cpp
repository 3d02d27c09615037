#include "bench/benchmark.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "ops/gemm/names.hpp"

namespace tilewise::bench {
namespace {

constexpr int screening_rounds = 3;
constexpr int final_rounds = 9;

std::optional<cuda::lt::Matmul> cublaslt_picks(const jit::Call& call) {
  const std::optional<cuda::lt::Problem> problem = jit::cublaslt_problem(call);
  if (!problem) return std::nullopt;
  try {
    return cuda::lt::Matmul(*problem);
  } catch (const Error& error) {
    debug("{}", error.what());
    return std::nullopt;
  }
}

std::vector<double> race(const measure::GpuTimer& timer,
                         const std::vector<measure::Launcher>& launchers,
                         const measure::BurstOptions& options, int rounds) {
  std::vector<measure::Burst> bursts;
  bursts.reserve(launchers.size());
  for (const measure::Launcher& launcher : launchers)
    bursts.push_back(timer.capture(launcher, options));
  measure::interleaved_medians(bursts, 1);  // A graph's first replay also uploads it.
  return measure::interleaved_medians(bursts, rounds);
}

double sustained_time(const measure::GpuTimer& timer, const measure::Launcher& launch,
                      double burst_us) {
  // Long enough that the GPU hardly rests between replays.
  constexpr double replay_us = 20e3;
  const measure::Burst burst = timer.capture(
      launch, {.launches = std::max(static_cast<int>(replay_us / burst_us), 2), .cold_l2 = false});
  const Stopwatch stopwatch;
  while (stopwatch.seconds() < 0.5) burst.replay();
  double total = 0;
  int replays = 0;
  for (; replays == 0 || stopwatch.seconds() < 1; ++replays) total += burst.replay();
  return total / replays;
}

/// The longer of moving each matrix once and of multiplying, after a launch and a first load.
double floor_time(const Problem& problem, const Rates& rates) {
  constexpr double start_us = 1.5;
  const auto bytes = [](std::int64_t elements, DType type) {
    return static_cast<double>(elements) * kernel::size_of(type);
  };
  const std::int64_t rows =
      (problem.expected_m != 0 ? problem.expected_m : problem.m) * gemm::row_batches(problem);
  const double moved = bytes(problem.k * (rows + problem.n * problem.batch), problem.dtype) +
                       bytes(rows * gemm::output_n(problem), gemm::output_type(problem)) *
                           (problem.epilogue.residual ? 2 : 1);
  const double tflops = rates.tensor_tflops * 2 / kernel::size_of(problem.dtype);
  return start_us +
         std::max(1e-3 * moved / rates.dram_gb_per_s, 1e-6 * gemm::operations(problem) / tflops);
}

}  // namespace

int operand_sets(const Problem& problem) {
  // Beyond any Hopper GPU.
  constexpr double operations_per_microsecond = 2e9;
  constexpr double elements_per_microsecond = 5e6;
  const auto elements = static_cast<double>(
      problem.k * (problem.m * gemm::row_batches(problem) + problem.n * problem.batch));
  const int launches = measure::burst_launches(std::max(
      gemm::operations(problem) / operations_per_microsecond, elements / elements_per_microsecond));
  return launches == 1 ? 1 : launches + 1;
}

Comparison Benchmark::compare(const Problem& problem, const Constraints& constraints,
                              const Config& config) {
  const auto prepare = [&](const gemm::Workload& workload) -> Launch {
    return gpu_.prepare(workload, config);
  };
  return compare(problem, constraints, prepare);
}

Comparison Benchmark::compare(const Problem& problem, const Constraints& constraints,
                              const std::function<Launch(const gemm::Workload&)>& prepare) {
  const std::vector<Operands> sets = testbed_.lay_out(
      problem, operand_sets(problem), {.group_alignment = constraints.group_alignment});
  std::vector<jit::Call> calls;
  for (Operands operands : sets) {
    // cuBLASLt binds these to its plan, so neither side gets fresh ones.
    operands.bias = sets[0].bias;
    operands.a_scales = sets[0].a_scales;
    operands.b_scales = sets[0].b_scales;
    operands.constant_b = options_.constant_b;
    operands.workspace = workspace_.data();
    operands.workspace_bytes = workspace_.size();
    calls.push_back(jit::make_call(problem, operands, constraints));
  }
  const cuda::StreamHandle stream = timer_.stream().get();
  const auto fault_of = [&](const measure::Launcher& launch) {
    return testbed_.check(problem, sets[0], stream, [&] { launch(stream, 0); }).fault;
  };
  const Launch launcher = prepare(calls[0].workload);
  std::vector<measure::Launcher> finalists{
      [&](cuda::StreamHandle on, int i) { launcher(calls[i % calls.size()], on); }};
  Comparison comparison{fault_of(finalists[0])};
  if (!comparison.fault.empty()) return comparison;

  // A lone launch's time includes about 3 µs of the events' own.
  const double alone = timer_.capture(finalists[0]).median(screening_rounds);
  measure::BurstOptions options{.launches = measure::burst_launches(alone - 3)};
  const std::optional<cuda::lt::Matmul> peer = cublaslt_picks(calls[0]);
  if (peer) {
    std::vector<measure::Launcher> picks;
    for (std::size_t pick = 0; pick < peer->picks(); ++pick) {
      picks.emplace_back([&, pick](cuda::StreamHandle on, int i) {
        peer->run(pick, jit::cublaslt_operands(calls[i % calls.size()]), on);
      });
    }
    if (const std::string fault = fault_of(picks[0]); !fault.empty()) {
      note("on {}, cuBLASLt's result is outside our tolerance: {}", gemm::describe(problem), fault);
    }
    const std::vector<double> times = race(timer_, picks, options, screening_rounds);
    finalists.push_back(picks[0]);
    finalists.push_back(picks[std::ranges::min_element(times) - times.begin()]);
  }
  const std::vector<double> close = race(timer_, finalists, options, final_rounds);
  options.spaced = true;
  const std::vector<double> spaced = race(timer_, finalists, options, final_rounds);
  comparison.ours = {close[0], spaced[0]};
  comparison.floor_us = floor_time(problem, gpu_.device().rates);
  if (!peer) return comparison;
  comparison.cublaslt_first = {close[1], spaced[1]};
  comparison.cublaslt_best = {std::min(close[1], close[2]), std::min(spaced[1], spaced[2])};
  if (options_.sustained && close[1] > long_problem_us) {
    for (const bool is_ours : {ours_first_, !ours_first_}) {
      (is_ours ? comparison.ours : *comparison.cublaslt_first).sustained =
          sustained_time(timer_, finalists[is_ours ? 0 : 1], close[1]);
    }
    ours_first_ = !ours_first_;
  }
  return comparison;
}

}  // namespace tilewise::bench
