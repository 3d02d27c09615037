#include "learn/collect/problems.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/error.hpp"

namespace tilewise::learn {
namespace {

constexpr int most_fruitless_draws = 100'000;

template <typename Draw>
std::vector<Task> distinct_draws(const DrawingOptions& options, const Draw& draw) {
  Random random(options.seed);
  std::vector<Task> problems;
  std::unordered_set<std::string> seen;
  for (int fruitless = 0; problems.size() < options.count; ++fruitless) {
    if (fruitless > most_fruitless_draws) {
      reject("only {} such problems could be drawn, not {}; draw fewer, or list them in --problems",
             problems.size(), options.count);
    }
    const std::optional<Task> task = draw(random);
    if (!task || options.excluded.contains(layer_of(*task))) continue;
    if (!seen.insert(task->cells()).second) continue;
    problems.push_back(*task);
    fruitless = 0;
  }
  return problems;
}

}  // namespace

Layer layer_of(const Task& task) {
  const ops::Sizes sizes = task.operation().sizes(task);
  return {sizes.begin() + 1, sizes.end()};
}

std::set<Layer> read_layers(const ops::Operation& operation, std::span<const std::string> files) {
  std::set<Layer> layers;
  for (const std::string& file : files) {
    const Table table =
        Table::read(file, {operation.size_columns.begin() + 1, operation.size_columns.end()});
    if (table.rows() == 0) reject("{} has no rows below its header", file);
    for (const Task& task : operation.tasks_in(table)) layers.insert(layer_of(task));
  }
  return layers;
}

std::vector<Task> draw_problems(const DrawingOptions& options) {
  const std::vector<Layer> layers(options.layers.begin(), options.layers.end());
  return distinct_draws(options, [&](Random& random) {
    constexpr std::array least_rows{1, 24, 48};
    const int least = random.pick(least_rows);
    const std::int64_t rows = ops::draw_size(random, least, 8192, {1, 8, 16, 64});
    ops::Sizes sizes = !layers.empty() && random.chance(0.5) ? random.pick(layers) : Layer();
    sizes.insert(sizes.begin(), rows);
    return options.kind.operation().draw(options.kind, sizes, random);
  });
}

std::vector<Task> draw_near_misses(const DrawingOptions& options, const Timings& timings,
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
    const Task& missed = timings.problems[drawn - sums.begin()].task;
    ops::Sizes sizes = missed.operation().sizes(missed);
    const auto rows = static_cast<double>(sizes[0]);
    sizes[0] = ops::draw_size(random, rows / 1.5, rows * 1.5 + 4, {1, 8, 16});
    return missed.operation().draw(missed, sizes, random);
  });
}

}  // namespace tilewise::learn
