#include "bench/benchmark.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/stopwatch.hpp"

namespace tilewise::bench {
namespace {

constexpr int screening_rounds = 3;
constexpr int final_rounds = 9;
constexpr double check_budget = 0x1p27;
/// A launch and a first load.
constexpr double start_us = 1.5;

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

}  // namespace

int operand_sets(const ops::Task& task) {
  constexpr Rates beyond_any_gpu{.tensor_tflops = 2000, .dram_gb_per_s = 10'000};
  const int launches =
      measure::burst_launches(task.operation().least_microseconds(task, beyond_any_gpu));
  return launches == 1 ? 1 : launches + 1;
}

Comparison Benchmark::compare(const ops::Job& job) {
  const auto& [task, kernel] = job;
  fixture_->lay_out(task, {operand_sets(task), /*has_peers=*/true, options_.constant_b});
  const auto fault_of = [&](const measure::Launcher& launch) {
    return fixture_->check(launch, timer_.stream().get(), check_budget);
  };
  std::vector<measure::Launcher> finalists{backend_.load(kernel, *fixture_)};
  Comparison comparison{fault_of(finalists[0])};
  if (!comparison.fault.empty()) return comparison;

  // A lone launch's time includes about 3 µs of the events' own.
  const double alone = timer_.capture(finalists[0]).median(screening_rounds);
  measure::BurstOptions options{.launches = measure::burst_launches(alone - 3)};
  const std::vector<measure::Launcher> picks = fixture_->peers();
  if (!picks.empty()) {
    if (const std::string fault = fault_of(picks[0]); !fault.empty()) {
      note("on {}, cuBLASLt's result is outside our tolerance: {}", task.describe(), fault);
    }
    const std::vector<double> times = race(timer_, picks, options, screening_rounds);
    finalists.push_back(picks[0]);
    finalists.push_back(picks[std::ranges::min_element(times) - times.begin()]);
  }
  const std::vector<double> close = race(timer_, finalists, options, final_rounds);
  options.spaced = true;
  const std::vector<double> spaced = race(timer_, finalists, options, final_rounds);
  comparison.ours = {close[0], spaced[0]};
  comparison.floor_us = start_us + task.operation().least_microseconds(task, rates_);
  if (picks.empty()) return comparison;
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
