#include "learn/collect/problems.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "base/error.hpp"
#include "ops/gemm/tables.hpp"
#include "space/random.hpp"

namespace tilewise::learn {
namespace {

constexpr double most_drawn_operations = 3e11;
constexpr double most_drawn_weights = 2e8;
constexpr int most_fruitless_draws = 100'000;

std::int64_t nearest_multiple(double size, int multiple) {
  return std::max<std::int64_t>(std::llround(size / multiple), 1) * multiple;
}

std::int64_t log_uniform_size(Random& random, double low, double high,
                              const std::vector<int>& multiples) {
  const double size = low * std::pow(high / low, random.uniform());
  return nearest_multiple(size, random.pick(multiples));
}

bool is_worth_timing(const Problem& problem) {
  if (gemm::operations(problem) > most_drawn_operations ||
      static_cast<double>(problem.n * problem.k) * static_cast<double>(problem.batch) >
          most_drawn_weights) {
    return false;
  }
  try {
    return gemm::Workload::packed(problem).aligned_inputs();
  } catch (const InputError&) {
    return false;  // its epilogue or its groups need rounder sizes
  }
}

template <typename Draw>
std::vector<Problem> distinct_draws(const DrawingOptions& options, const Draw& draw) {
  Random random(options.seed);
  std::vector<Problem> problems;
  std::unordered_set<std::string> seen;
  for (int fruitless = 0; problems.size() < options.count; ++fruitless) {
    if (fruitless > most_fruitless_draws) {
      reject("only {} such problems could be drawn, not {}; draw fewer, or list them in --problems",
             problems.size(), options.count);
    }
    const Problem problem = draw(random);
    if (options.excluded.contains({problem.n, problem.k}) || !is_worth_timing(problem)) continue;
    if (!seen.insert(gemm::csv_cells(problem)).second) continue;
    problems.push_back(problem);
    fruitless = 0;
  }
  return problems;
}

}  // namespace

std::set<Layer> read_layers(std::span<const std::string> files) {
  std::set<Layer> layers;
  for (const std::string& file : files) {
    const Table table = Table::read(file, {"n", "k"});
    if (table.rows() == 0) reject("{} has no rows below its header", file);
    for (const Problem& problem : gemm::problems_in(table)) layers.emplace(problem.n, problem.k);
  }
  return layers;
}

std::vector<Problem> draw_problems(const DrawingOptions& options) {
  const std::vector<Layer> layers(options.layers.begin(), options.layers.end());
  return distinct_draws(options, [&](Random& random) {
    constexpr std::array least_rows{1, 24, 48};
    Problem problem = options.kind;
    const int least = random.pick(least_rows);
    problem.m = log_uniform_size(random, least, 8192, {1, 8, 16, 64});
    if (!layers.empty() && random.chance(0.5)) {
      std::tie(problem.n, problem.k) = random.pick(layers);
    } else {
      problem.n = log_uniform_size(random, 96, 16384, {8, 64, 128, 256});
      problem.k = log_uniform_size(random, 96, 16384, {8, 8, 16, 64, 128, 256});
    }
    return problem;
  });
}

std::vector<Problem> draw_near_misses(const DrawingOptions& options, const Timings& timings,
                                      const Ordering& ordering) {
  // Less than this is noise, and one terrible pick must not take all of the draws.
  constexpr double least_regret = 0.02;
  constexpr double most_regret = 0.3;
  std::vector<double> sums;
  double sum = 0;
  for (const Regrets& regrets : regrets_of(timings, ordering)) {
    sums.push_back(sum += std::clamp(regrets.first - least_regret, 0.0, most_regret));
  }
  if (sum == 0) reject("the model's picks are within 2% on all of those timings; drop --missed");
  return distinct_draws(options, [&](Random& random) {
    const auto drawn = std::ranges::lower_bound(sums, sum * (1 - random.uniform()));
    Problem problem = timings.problems[drawn - sums.begin()].workload.problem;
    const auto m = static_cast<double>(problem.m);
    problem.m = log_uniform_size(random, m / 1.5, m * 1.5 + 4, {1, 8, 16});
    return problem;
  });
}

}  // namespace tilewise::learn
