#include "ops/gemm/sm90/sample.hpp"

#include <cmath>

#include "base/math.hpp"
#include "gemm/spec.cuh"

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

/// The sizes of that GEMM of a decoder which has the workload's epilogue.
void draw_link(Random& random, Workload& workload) {
  Problem& problem = workload.problem;
  const auto [qkv, out, gate_up, down] = draw_decoder(random).gemms();
  const Problem& like = activation_of(problem).gated ? gate_up
                        : !problem.epilogue.residual ? qkv
                        : random.chance(0.5)         ? out
                                                     : down;
  problem.m = like.m;
  problem.n = like.n;
  problem.k = round_up(like.k, std::max(problem.weights.group_size, 1));
}

}  // namespace

std::array<Problem, 4> Decoder::gemms() const {
  constexpr Epilogue adds{.residual = true};
  return {
      {{tokens, (heads + 2 * kv_heads) * head_size, width},
       {.m = tokens, .n = width, .k = heads * head_size, .epilogue = adds},
       {.m = tokens, .n = 2 * inner, .k = width, .epilogue = {.activation = Activation::swiglu}},
       {.m = tokens, .n = width, .k = inner, .epilogue = adds}}};
}

Decoder draw_decoder(Random& random) {
  Decoder decoder{.tokens = random.chance(0.3) ? 1 : log_uniform(random, 1, most_chained_rows),
                  .width = log_uniform(random, 512, 8192, 128 << random.below(3)),
                  .kv_heads = 1 << random.below(4)};
  const auto times_width = [&](double low, double high, int multiple) {
    const auto width = static_cast<double>(decoder.width);
    return log_uniform(random, low * width, high * width, multiple);
  };
  // Tensor parallelism leaves a GPU a part of the heads and of the MLP.
  const double share = random.pick(std::array{1.0, 1.0, 1.0, 1.0, 0.5, 0.25});
  decoder.head_size = decoder.width <= 2048 && random.chance(0.5) ? 64 : 128;
  const auto group_size =
      static_cast<int>(std::max<std::int64_t>(decoder.kv_heads * decoder.head_size, 128));
  decoder.heads = times_width(0.8 * share, 1.6 * share, group_size) / decoder.head_size;
  decoder.inner = times_width(2.5 * share, 5.5 * share, 128 << random.below(3));
  return decoder;
}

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
  for (Workload& workload : sample) (form.is_chained ? draw_link : draw_sizes)(random, workload);
  return sample;
}

}  // namespace tilewise::gemm::sm90
