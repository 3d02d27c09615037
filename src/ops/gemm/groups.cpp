#include "ops/gemm/groups.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"

namespace tilewise::gemm {
namespace {

/// Of each third of the groups, against the mean. That is between even routing and a skewed one.
constexpr double popularities[] = {0.6, 0.95, 1.45};

double real_rows(const Problem& problem) {
  const std::int64_t expected = problem.expected_m != 0 ? problem.expected_m : problem.m;
  return static_cast<double>(std::max<std::int64_t>(std::min(expected, problem.m), 1));
}

double tokens_of(const Problem& problem) {
  const auto groups = static_cast<double>(problem.batch);
  return std::max(
      {static_cast<double>(problem.m) / problem.top_k, real_rows(problem) / groups, 1.0});
}

}  // namespace

GroupFill fill_of_groups(const Problem& problem, int extent) {
  const double rows = real_rows(problem);
  const double tokens = tokens_of(problem);
  const auto groups = static_cast<double>(problem.batch);
  if (problem.batch == 1) return {rows, 1, std::ceil(rows / extent)};
  GroupFill fill{rows, 0, 0};
  for (const double popularity : popularities) {
    const double chance = std::min(popularity * rows / (tokens * groups), 1.0);
    const double mean = chance * tokens;
    const double touched = 1 - std::pow(1 - chance, tokens);
    // A group has a further tile for each multiple of the extent that it exceeds. Its rows are
    // binomial, which a logistic curve stands in for, widened by the spread within its third.
    const double width = 0.6 * std::sqrt(mean * (1 - chance) + 0.02 * mean * mean) + 0.01;
    double tiles = touched;
    if (mean > 4 * extent) {
      tiles = mean / extent + 0.5;
    } else {
      for (int full = extent; full < std::min(tokens, mean + 6 * width); full += extent)
        tiles += 1 / (1 + std::exp((full + 0.5 - mean) / width));
    }
    fill.touched += groups / std::size(popularities) * touched;
    fill.tiles += groups / std::size(popularities) * tiles;
  }
  return fill;
}

std::int64_t fullest_group(const Problem& problem) {
  const double mean = real_rows(problem) / static_cast<double>(problem.batch);
  return std::llround(std::min(tokens_of(problem), 2 * mean + 4 * std::sqrt(mean) + 2));
}

std::int64_t most_group_tiles(const Problem& problem, int extent) {
  const std::int64_t touched = std::min(problem.batch, problem.m);
  return touched + (problem.m - touched) / extent;
}

}  // namespace tilewise::gemm
