// Times the kits' likeliest kernels, companions included, on random problems of every kind. It
// prints the table that the companions' costs are fitted to. Some results are checked as well, and
// a wrong one makes the exit status 1.
//
//     companions_bench SEED COUNT SECONDS LEAST_US EXCLUDED.csv...
//
// No problem is predicted to take under LEAST_US, or has the n and k of one in those tables.

#include <fmt/core.h>

#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "bench/benchmark.hpp"
#include "jit/catalog.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/fixture.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/sample.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::sm90 {
namespace {

struct Heat {
  Workload workload;
  std::vector<Rated> kernels;
};

/// Mostly of any kind, but also layers, where the companions must not win by mistake.
Workload draw_workload(Random& random) {
  while (true) {
    Problem problem = draw_any_problem(random, 3e8, 5e11);
    if (random.chance(0.12)) problem = broad_sample({}, 1, random.next()).front().problem;
    if (random.chance(0.04)) {
      problem = {problem.m, round_up(problem.n, 8), round_up(problem.k, 16), DType::e4m3};
      problem.scaling = Scaling::tensor;
    }
    if (operations(problem) <= 5e11 && input_bytes(problem) <= 6e8)
      return Workload::packed(problem);
  }
}

/// The ten that seem fastest, and a few of the others that are not hopeless.
void enter(std::vector<Rated> all, double least_us, Random& random, std::vector<Rated>& kernels) {
  constexpr std::size_t leaders = 10;
  constexpr std::size_t others = 6;
  keep_fastest(all, all.size());
  while (all.size() > 1 && all.back().microseconds > 2.2 * least_us) all.pop_back();
  random.shuffle(std::span(all).subspan(std::min(leaders, all.size())));
  all.resize(std::min(leaders + others, all.size()));
  for (const Rated& one : all) {
    if (one.microseconds < 8 * least_us) kernels.push_back(one);
  }
}

Heat heat_for(const Workload& workload, const Device::State& device, Random& random) {
  constexpr std::size_t considered = 60;
  std::vector<Rated> own = select_compiled(device.selector, workload, device.description,
                                           device.kit(workload), considered)
                               .picks;
  const double least_us = own.front().microseconds;
  const auto others = std::ranges::stable_partition(
      own, [](const Rated& one) { return !is_companion(config_of(one.kernel)); });
  Heat heat{workload};
  enter({own.begin(), others.begin()}, least_us, random, heat.kernels);
  enter({others.begin(), others.end()}, least_us, random, heat.kernels);
  return heat;
}

void compile_for(std::span<const Heat> heats, const DeviceDescription& device) {
  std::set<std::string> names;
  std::vector<std::pair<const Workload*, Config>> jobs;
  for (const auto& [workload, kernels] : heats) {
    for (const Rated& one : kernels) {
      if (names.insert(family().binary(task_of(workload), one.kernel)).second)
        jobs.emplace_back(&workload, config_of(one.kernel));
    }
  }
  parallel_for(jobs.size(),
               [&](std::size_t i) { jit::compile_config(*jobs[i].first, jobs[i].second, device); });
}

/// Returns whether all that were checked were right.
bool run(const Heat& heat, Fixture& fixture, const measure::GpuTimer& timer, Random& random) {
  const Task task = task_of(heat.workload);
  fixture.lay_out(task, {bench::operand_sets(task)});
  const double least_us = std::ranges::min(heat.kernels, {}, &Rated::microseconds).microseconds;
  bool is_right = true;
  for (const Rated& one : heat.kernels) {
    const Config config = config_of(one.kernel);
    const ops::Launch launch =
        fixture.launch_with(jit::Gpu::current().prepare(heat.workload, config));
    const std::string fault =
        random.chance(0.25) ? fixture.check(launch, timer.stream().get(), 0x1p22) : "";
    if (!fault.empty()) warn("{} by {}: {}", task.describe(), describe(config), fault);
    is_right = is_right && fault.empty();
    const measure::Burst burst = timer.capture(launch, {measure::burst_launches(1.3 * least_us)});
    fmt::print("{},{},{:.4g}\n", csv_cells(heat.workload.problem), csv_cells(config),
               burst.median(3));
  }
  return is_right;
}

bool collect(std::span<char*> arguments) {
  if (arguments.size() < 4)
    reject("usage: companions_bench SEED COUNT SECONDS LEAST_US EXCLUDED.csv...");
  std::set<std::pair<std::int64_t, std::int64_t>> excluded;
  for (const char* table : arguments.subspan(4)) {
    for (const Problem& problem : problems_in(Table::read(table)))
      excluded.emplace(problem.n, problem.k);
  }
  const Device::State& device = jit::Gpu::current().handle().state();
  Random random(std::stoull(arguments[0]));
  std::vector<Heat> heats;
  while (heats.size() < std::stoull(arguments[1])) {
    const Workload workload = draw_workload(random);
    if (excluded.contains({workload.problem.n, workload.problem.k})) continue;
    if (device.select(workload).picks.front().microseconds < std::stod(arguments[3])) continue;
    heats.push_back(heat_for(workload, device, random));
  }
  compile_for(heats, device.description);

  Fixture fixture;
  const measure::GpuTimer timer;
  const Stopwatch stopwatch;
  bool is_right = true;
  fmt::print("{},{},us\n", problem_columns, config_columns);
  for (const Heat& heat : heats) {
    if (stopwatch.seconds() < std::stod(arguments[2]))
      is_right &= run(heat, fixture, timer, random);
  }
  return is_right;
}

}  // namespace
}  // namespace tilewise::gemm::sm90

int main(int argc, char** argv) try {
  return tilewise::gemm::sm90::collect({argv + 1, argv + argc}) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
