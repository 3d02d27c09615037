#include "base/math.hpp"
#include "ops/gemm/sm90/cover.hpp"

namespace tilewise::gemm::sm90 {
namespace {

std::int64_t log_uniform(Random& random, double low, double high, int multiple = 1) {
  return round_up(std::llround(low * std::pow(high / low, random.uniform())), multiple);
}

/// Servers often pad a batch to one of a few sizes.
std::int64_t draw_tokens(Random& random) {
  return random.chance(0.3) ? std::int64_t{1} << random.below(15) : log_uniform(random, 1, 16384);
}

std::int64_t draw_features(Random& random) {
  return log_uniform(random, 256, 32768, 64 << random.below(5));
}

void share_among_groups(Random& random, Workload& workload) {
  Problem& problem = workload.problem;
  problem.batch = log_uniform(random, 2, 128);
  const std::int64_t rows = log_uniform(random, 4, 4096);
  if (has_open_groups(problem)) {
    problem.batch = std::int64_t{8} << random.below(6);
    const int top_k = problem.batch == 8 ? 2 : 4 << random.below(2);
    problem.n = log_uniform(random, 1024, problem.batch == 8 ? 32768 : 8192, 256);
    problem.k = log_uniform(random, 512, 8192, 256);
    problem.m = top_k * log_uniform(random, problem.grouping == Grouping::along_k ? 256 : 1, 8192);
    if (problem.grouping == Grouping::along_k) {
      std::swap(problem.m, problem.k);
    } else {
      problem.top_k = top_k;
    }
  } else if (problem.grouping == Grouping::masked) {
    problem.m = round_up(2 * rows, 128);
    problem.expected_m = rows;
  } else {
    problem.m = problem.batch * round_up(rows, workload.constraints.group_alignment);
  }
}

void draw_sizes(Random& random, Workload& workload) {
  Problem& problem = workload.problem;
  const bool is_layer =
      problem.grouping != Grouping::none || is_packed(problem) || random.chance(0.6);
  problem.m = is_layer ? draw_tokens(random) : log_uniform(random, 8, 16384, 8);
  problem.n = is_layer ? draw_features(random) : log_uniform(random, 32, 16384, 8);
  problem.k = is_layer ? draw_features(random) : log_uniform(random, 32, 16384, 16);
  // A weight's gradient sums over the tokens.
  if (problem.a_layout == Layout::col) std::swap(problem.m, problem.k);
  problem.batch = !is_layer && random.chance(0.1) ? log_uniform(random, 2, 64) : 1;
  problem.expected_m = 0;
  if (problem.grouping != Grouping::none) share_among_groups(random, workload);

  if (is_packed(problem)) problem.k = round_up(problem.k, std::max(problem.weights.group_size, 1));

  if (!workload.aligned_a) (is_k_major(problem, false) ? problem.k : problem.m) |= 1;
  if (!workload.aligned_b) (is_k_major(problem, true) ? problem.k : problem.n) |= 1;
  if (!workload.aligned_output) problem.n |= 1;
  // Gated halves are nearly always whole blocks of scales, and must be for an FP8 result.
  if (output_n(problem) != problem.n)
    problem.n = round_up(problem.n, has_block_scales(problem) ? 2 * kernel::scale_block : 16);
}

}  // namespace

Problem draw_any_problem(Random& random, double most_elements, double most_operations) {
  while (true) {
    Problem problem{.m = log_uniform(random, 1, 1 << 16),
                    .n = log_uniform(random, 1, 1 << 16),
                    .k = log_uniform(random, 1, 1 << 18),
                    .a_layout = random.chance(0.5) ? Layout::row : Layout::col,
                    .b_layout = random.chance(0.5) ? Layout::row : Layout::col,
                    .batch = random.chance(1.0 / 3) ? log_uniform(random, 2, 1 << 16) : 1};
    if (!random.chance(0.25)) {
      // Only what runs along a line needs aligning, but programs often align all.
      const bool all = random.chance(0.5);
      if (all || problem.a_layout == Layout::col) problem.m = round_up(problem.m, 8);
      if (all || is_k_major(problem, false) || is_k_major(problem, true))
        problem.k = round_up(problem.k, 8);
      problem.n = round_up(problem.n, 8);
    }
    const double elements =
        input_bytes(problem) / 2 + static_cast<double>(problem.batch * problem.m * problem.n);
    if (elements <= most_elements && operations(problem) <= most_operations) return problem;
  }
}

std::vector<Workload> broad_sample(const Workload& form, std::size_t count, std::uint64_t seed) {
  Random random(seed);
  std::vector<Workload> sample(count, form);
  for (Workload& workload : sample) draw_sizes(random, workload);
  return sample;
}

}  // namespace tilewise::gemm::sm90
