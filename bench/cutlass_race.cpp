// Races selectors' CUTLASS picks on a GPU. bench/cutlass_heuristics.py runs these steps.
//
//     cutlass_race_bench plan HEURISTICS.csv TIMES.csv   prints a plan; needs no GPU
//     cutlass_race_bench compile PLAN.csv [THREADS]      needs no GPU
//     cutlass_race_bench missing PLAN.csv                prints a row for each uncompiled binary
//     cutlass_race_bench time PLAN.csv                   prints the plan with times
//
// A plan has a problem, a candidate and its role on each row, with the most needed first. `compile`
// may be stopped by a signal and run again, and `time` leaves out what is not compiled.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bench/benchmark.hpp"
#include "jit/gpu.hpp"
#include "learn/timings.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/selector.hpp"

namespace tilewise {
namespace {

namespace family = gemm::cutlass;
using family::Candidate;
using family::candidate_of;
using gemm::Workload;
using ops::Selector;

std::string csv_cells(const Candidate& candidate) {
  return family::family().cells(kernel_of(candidate));
}

struct Pairing {
  Problem problem;
  Candidate candidate;

  ops::Job job() const { return {gemm::task_of(Workload::packed(problem)), kernel_of(candidate)}; }
  std::string binary_name() const { return family::family().binary(job().task, job().kernel); }
};

struct Entrant {
  Pairing kernel;
  std::string role;
  /// Lower is compiled sooner.
  int tier = 0;

  std::string cells() const {
    return fmt::format("{},{},{}", gemm::csv_cells(kernel.problem), csv_cells(kernel.candidate),
                       role);
  }
};

std::string plan_columns() {
  return fmt::format("{},{},role", gemm::problem_columns, family::family().facts.columns);
}

std::vector<Entrant> read_plan(const std::string& path) {
  const Table table = Table::read(path);
  const std::vector<Problem> problems = gemm::problems_in(table);
  const std::vector<ops::Listed> listed = family::family().candidates_in(table);
  const std::optional<std::size_t> role = table.find("role");
  std::vector<Entrant> plan;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    plan.push_back({{problems[row], candidate_of(listed[row].kernel)},
                    std::string(role ? table.text(row, *role) : "")});
  }
  return plan;
}

/// The heuristic names a tile, a cluster and an order. It gets each schedule, scheduler and store
/// that runs those without spilling, with as many stages as fit, as CUTLASS's generator gives it.
std::vector<ops::Rated> ways_to_run(const Problem& problem, const Config& named,
                                    const DeviceDescription& device) {
  std::vector<ops::Rated> ways;
  for (const Schedule schedule :
       {Schedule::warp_specialized, Schedule::pingpong, Schedule::cooperative}) {
    for (const StoreMethod store : {StoreMethod::tma, StoreMethod::direct}) {
      for (const bool stream_k : {false, true}) {
        Candidate way{named, stream_k};
        way.config.schedule = schedule;
        way.config.persistent = schedule != Schedule::warp_specialized;
        way.config.store = store;
        way.config.stages = family::most_stages(problem, way.config, device);
        if (objection({problem}, way, device) != nullptr) continue;
        if (family::resources_of(problem, way.config).spilled_registers > 0) continue;
        ways.push_back(family::family().rate(gemm::task_of({problem}), kernel_of(way), device));
      }
    }
  }
  return ways;
}

class Planner {
 public:
  /// The ways that are likeliest to be its best are compiled first.
  void add_heuristic(const Problem& problem, const Config& named) {
    const auto ways = ways_to_run(problem, named, device_);
    if (ways.empty()) reject("no schedule can run the pick for {}", gemm::describe(problem));
    Selector among{&family::family()};
    among.falls_back = false;
    for (const ops::Rated& way : ways) among.listed.rows.push_back({"", way.kernel});
    const ops::Kernel favourite =
        among.select(gemm::task_of({problem}), device_, 1).picks[0].kernel;
    const double least = std::ranges::min(ways, {}, &ops::Rated::microseconds).microseconds;
    for (const ops::Rated& way : ways) {
      const double ratio = way.microseconds / least;
      const int tier = way.kernel == favourite || ratio == 1 ? 1
                       : ratio < 1.03                        ? 3
                       : ratio < 1.1                         ? 6
                                                             : 8;
      plan_.push_back({{problem, candidate_of(way.kernel)},
                       named.swap_ab ? "heuristics_transposed" : "heuristics",
                       tier + (named.swap_ab ? 6 : 0)});
    }
  }

  void add_ours(const Problem& problem) {
    add_picks(problem, {&family::family()}, 1, "default", 2);
    add_picks(problem, {.family = &family::family(), .guarded = false}, 1, "unguarded", 4);
    add_picks(problem, {&family::family(), nullptr}, 1, "analytical", 5);
  }

  void add_fastest_measured(const learn::TimedProblem& timed) {
    const learn::Timing& fastest = timed.timings.front();
    plan_.push_back({{gemm::problem_of(timed.task), candidate_of(fastest.kernel)}, "measured", 1});
  }

  /// More rivals for the best time, from the kernels that are compiled anyway.
  void add_rivals(std::span<const learn::TimedProblem> measured) {
    constexpr std::size_t rivals = 16;
    Selector pool{&family::family()};
    std::set<std::string> binaries;
    std::set<std::string> pooled;
    for (const auto& [kernel, role, tier] : plan_) {
      if (tier > 5) continue;
      binaries.insert(kernel.binary_name());
      if (pooled.insert(csv_cells(kernel.candidate)).second) {
        pool.listed.rows.push_back(
            {"", kernel_of(kernel.candidate), gemm::task_of({kernel.problem})});
      }
    }
    for (const learn::TimedProblem& timed : measured) {
      const Problem& problem = gemm::problem_of(timed.task);
      add_picks(problem, pool, rivals, "rival", 20);
      for (std::size_t i = 1; i < std::min(rivals, timed.timings.size()); ++i) {
        const Pairing kernel{problem, candidate_of(timed.timings[i].kernel)};
        if (binaries.contains(kernel.binary_name())) plan_.push_back({kernel, "rival", 20});
      }
    }
  }

  void print() {
    // Kernels with the same tile share much of the compiler's work, if they share a file.
    std::ranges::stable_sort(plan_, {}, [](const Entrant& entrant) {
      const Config& config = entrant.kernel.candidate.config;
      return std::tuple(entrant.tier, config.tile_m, config.tile_n, config.tile_k, config.swap_ab,
                        config.cluster_m, config.cluster_n);
    });
    fmt::print("{}\n", plan_columns());
    std::set<std::string> binaries;
    std::map<int, std::size_t> needed;
    for (const Entrant& entrant : plan_) {
      fmt::print("{}\n", entrant.cells());
      binaries.insert(entrant.kernel.binary_name());
      needed[entrant.tier] = binaries.size();
    }
    for (const auto& [tier, count] : needed) note("{} binaries up to tier {}", count, tier);
  }

  const DeviceDescription& device() const { return device_; }

 private:
  void add_picks(const Problem& problem, const Selector& selector, std::size_t count,
                 const char* role, int tier) {
    for (const auto& pick :
         selector.select(gemm::task_of(Workload::packed(problem)), device_, count).picks) {
      plan_.push_back({{problem, candidate_of(pick.kernel)}, role, tier});
    }
  }

  DeviceDescription device_ = find_device("h100");

  std::vector<Entrant> plan_;
};

void print_plan(const std::string& heuristics, const std::string& times) {
  const Table table = Table::read(heuristics);
  const std::vector<Problem> problems = gemm::problems_in(table);
  const std::vector<Config> named = gemm::configs_in(table);
  Planner planner;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    planner.add_heuristic(problems[row], named[row]);
  }
  std::vector<learn::TimedProblem> measured =
      learn::read_timings({&times, 1}, {planner.device()}).problems;
  std::erase_if(measured, [&](const learn::TimedProblem& timed) {
    return std::ranges::none_of(problems, [&](const Problem& problem) {
      return gemm::csv_cells(problem) == gemm::csv_cells(gemm::problem_of(timed.task));
    });
  });
  for (const learn::TimedProblem& timed : measured) {
    planner.add_ours(gemm::problem_of(timed.task));
    planner.add_fastest_measured(timed);
  }
  planner.add_rivals(measured);
  planner.print();
}

std::atomic<bool> stopped = false;

void compile_plan(const std::vector<Entrant>& plan, ops::CompileOptions options) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    std::signal(number, [](int) { stopped = true; });
  options.cancel = &stopped;
  std::vector<ops::Job> jobs;
  for (const Entrant& entrant : plan) jobs.push_back(entrant.kernel.job());
  std::map<std::string, int> counts;
  for (const auto& [name, fault] : compile_all(*family::family().backend(), jobs, 90, options))
    ++counts[fault];
  for (const auto& [fault, count] : counts) note("{} binaries: {}", count, fault);
}

void print_missing(const std::vector<Entrant>& plan) {
  const auto backend = family::family().backend();
  std::set<std::string> binaries;
  fmt::print("{}\n", plan_columns());
  for (const Entrant& entrant : plan) {
    if (binaries.insert(entrant.kernel.binary_name()).second &&
        !backend->has(entrant.kernel.job())) {
      fmt::print("{}\n", entrant.cells());
    }
  }
}

struct Racetrack {
  std::unique_ptr<ops::Backend> backend = family::family().backend();
  std::unique_ptr<ops::Fixture> fixture = gemm::operation().fixture();
  measure::GpuTimer timer;

  /// Of one problem. Each distinct candidate is checked, then all are timed in turns.
  void race(const std::vector<Entrant>& entrants) {
    constexpr int rounds = 15;
    const ops::Task task = entrants.front().kernel.job().task;
    fixture->lay_out(task, {.sets = bench::operand_sets(task)});
    const cuda::StreamHandle stream = timer.stream().get();

    std::map<std::string, std::string> outcomes;
    std::vector<std::string> runners;
    std::vector<measure::Launcher> launchers;
    double alone = HUGE_VAL;
    for (const auto& [kernel, role, tier] : entrants) {
      const auto [outcome, is_new] = outcomes.emplace(csv_cells(kernel.candidate), ",not compiled");
      if (!is_new || !backend->has(kernel.job())) continue;
      try {
        const ops::Launch launch = backend->load(kernel_of(kernel.candidate), *fixture);
        const std::string fault = fixture->check(launch, stream, 0x1p25);
        if (!fault.empty()) fail("{}", fault);
        alone = std::min(alone, timer.capture(launch).median(3));
        launchers.push_back(launch);
        runners.push_back(outcome->first);
      } catch (const std::exception& error) {
        warn("{} by {}: {}", task.describe(), describe(kernel.candidate), error.what());
        outcome->second = ",failed";
      }
    }
    std::vector<measure::Burst> bursts;
    for (const measure::Launcher& launch : launchers) {
      // A lone launch's time includes about 3 µs of the events' own.
      bursts.push_back(timer.capture(launch, {.launches = measure::burst_launches(alone - 3)}));
    }
    const std::vector<double> times = measure::interleaved_medians(bursts, rounds);
    for (std::size_t i = 0; i < times.size(); ++i) {
      outcomes[runners[i]] = fmt::format("{:.3f},", times[i]);
    }
    for (const Entrant& entrant : entrants) {
      fmt::print("{},{}\n", entrant.cells(), outcomes[csv_cells(entrant.kernel.candidate)]);
    }
    std::fflush(stdout);
  }
};

void time_plan(const std::vector<Entrant>& plan) {
  std::map<std::string, std::vector<Entrant>> by_problem;
  for (const Entrant& entrant : plan) {
    by_problem[gemm::csv_cells(entrant.kernel.problem)].push_back(entrant);
  }
  cuda::use_device(0);
  Racetrack track;
  note("on {}, with {}", jit::Gpu::current().device().product, track.backend->versions());
  fmt::print("{},us,fault\n", plan_columns());
  for (const auto& [name, entrants] : by_problem) track.race(entrants);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  using namespace tilewise;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "plan") {
    print_plan(words[1], words[2]);
  } else if (words.size() >= 2 && words[0] == "compile") {
    ops::CompileOptions options{.show_progress = true};
    if (words.size() > 2) options.threads = static_cast<int>(parse_integer(words[2], "THREADS"));
    compile_plan(read_plan(words[1]), options);
  } else if (words.size() == 2 && words[0] == "missing") {
    print_missing(read_plan(words[1]));
  } else if (words.size() == 2 && words[0] == "time") {
    time_plan(read_plan(words[1]));
  } else {
    reject(
        "usage: cutlass_race_bench plan HEURISTICS TIMES | compile PLAN | missing PLAN | time "
        "PLAN");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
