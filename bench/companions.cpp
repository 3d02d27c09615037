// Times the kits' likeliest kernels, companions included, on random problems of every kind. It
// prints a table for `tilewise train`, and for fitting the companions' costs. Some results are
// checked as well, and a wrong one makes the exit status 1.
//
//     companions_bench SEED COUNT SECONDS LEAST_US adjacent|spaced EXCLUDED.csv...
//
// No problem is predicted to take under LEAST_US, or has the n and k of one in those tables. Spaced
// launches have an ordinary kernel after each, whose own time is taken off.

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

/// A linear layer's forward pass, or one of its gradients.
Problem draw_layer(Random& random) {
  constexpr std::array<Problem, 5> forms{{{},
                                          {},
                                          {.epilogue = {.bias = true}},
                                          {.b_layout = Layout::row},
                                          {.a_layout = Layout::col, .b_layout = Layout::row}}};
  return broad_sample({random.pick(forms)}, 1, random.next()).front().problem;
}

/// Mostly of any kind, but also layers, where the companions must not win by mistake.
Workload draw_workload(Random& random) {
  while (true) {
    Problem problem = draw_any_problem(random, 3e8, 5e11);
    if (random.chance(0.25)) problem = draw_layer(random);
    if (random.chance(0.04)) {
      problem = {problem.m, round_up(problem.n, 8), round_up(problem.k, 16), DType::e4m3};
      problem.scaling = Scaling::tensor;
    }
    if (operations(problem) <= 5e11 && input_bytes(problem) <= 6e8)
      return Workload::packed(problem);
  }
}

/// The few that seem fastest, and then other tiles, since a wrong pick's neighbours are wrong
/// alike.
void enter(std::vector<Rated> all, double least_us, Random& random, std::vector<Rated>& kernels) {
  constexpr std::size_t leaders = 3;
  constexpr std::size_t other_tiles = 4;
  constexpr std::size_t others = 2;
  std::erase_if(all, [&](const Rated& one) { return one.microseconds > 1.6 * least_us; });
  keep_fastest(all, all.size());
  std::set<std::array<int, 3>> tiles;
  std::vector<Rated> rest;
  std::size_t entered = 0;
  for (const Rated& one : all) {
    const Config config = config_of(one.kernel);
    const bool is_new = tiles.insert({config.swap_ab, config.tile_m, config.tile_n}).second;
    const bool enters = entered < leaders + (is_new ? other_tiles : 0);
    (enters ? kernels : rest).push_back(one);
    entered += enters ? 1 : 0;
  }
  random.shuffle(std::span(rest));
  std::copy_n(rest.begin(), std::min(others, rest.size()), std::back_inserter(kernels));
}

Heat heat_for(const Workload& workload, const Device::State& device, Random random) {
  constexpr std::size_t considered = 100;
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
      const std::string name = family().binary(task_of(workload), one.kernel);
      if (!jit::embedded_kernels().contains(name) && names.insert(name).second)
        jobs.emplace_back(&workload, config_of(one.kernel));
    }
  }
  parallel_for(jobs.size(),
               [&](std::size_t i) { jit::compile_config(*jobs[i].first, jobs[i].second, device); });
}

struct Track {
  bool is_spaced;
  Fixture fixture;
  measure::GpuTimer timer;
  double spacer_us = is_spaced ? microseconds([](auto, int) {}, measure::most_burst_launches) : 0;

  double microseconds(const ops::Launch& launch, int launches) const {
    return timer.capture(launch, {.launches = launches, .spaced = is_spaced}).median(3);
  }

  /// Returns whether all that were checked were right.
  bool run(const Heat& heat, Random& random) {
    const Task task = task_of(heat.workload);
    fixture.lay_out(task, {bench::operand_sets(task)});
    const double least_us = std::ranges::min(heat.kernels, {}, &Rated::microseconds).microseconds;
    const int launches =
        std::max(measure::burst_launches(2 * (least_us + spacer_us + 4)), least_us < 60 ? 2 : 1);
    bool is_right = true;
    for (const Rated& one : heat.kernels) {
      const Config config = config_of(one.kernel);
      const ops::Launch launch =
          fixture.launch_with(jit::Gpu::current().prepare(heat.workload, config));
      const std::string fault =
          random.chance(0.04) ? fixture.check(launch, timer.stream().get(), 0x1p22) : "";
      if (!fault.empty()) warn("{} by {}: {}", task.describe(), describe(config), fault);
      is_right = is_right && fault.empty();
      fmt::print("{},{},{:.4g}\n", csv_cells(heat.workload.problem), csv_cells(config),
                 microseconds(launch, launches) - spacer_us);
    }
    return is_right;
  }
};

bool collect(std::span<char*> arguments) {
  const std::string_view spacing = arguments.size() > 4 ? arguments[4] : "";
  if (spacing != "adjacent" && spacing != "spaced")
    reject("usage: companions_bench SEED COUNT SECONDS LEAST_US adjacent|spaced EXCLUDED.csv...");
  std::set<std::pair<std::int64_t, std::int64_t>> excluded;
  for (const char* table : arguments.subspan(5)) {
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
    heats.push_back({workload});
  }
  const std::uint64_t seed = random.next();
  parallel_for(heats.size(), [&](std::size_t i) {
    heats[i] = heat_for(heats[i].workload, device, Random(seed + i));
  });
  compile_for(heats, device.description);

  Track track{spacing == "spaced"};
  const Stopwatch stopwatch;
  bool is_right = true;
  fmt::print("{},{},us\n", problem_columns, config_columns);
  for (const Heat& heat : heats) {
    if (stopwatch.seconds() < std::stod(arguments[2])) is_right &= track.run(heat, random);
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
