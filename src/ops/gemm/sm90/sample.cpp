#include "ops/gemm/sm90/sample.hpp"

#include "base/math.hpp"
#include "space/random.hpp"

namespace tilewise::gemm::sm90 {
namespace {

class SizeSampler {
 public:
  explicit SizeSampler(std::uint64_t seed) : random_(seed) {}

  Workload draw(Workload workload) {
    Problem& problem = workload.problem;
    const bool is_layer = problem.grouping != Grouping::none || random_.chance(0.6);
    problem.m = is_layer ? tokens() : log_uniform(8, 16384, 8);
    problem.n = is_layer ? features() : log_uniform(32, 16384, 8);
    problem.k = is_layer ? features() : log_uniform(32, 16384, 16);
    // A weight's gradient sums over the tokens.
    if (problem.a_layout == Layout::col) std::swap(problem.m, problem.k);
    problem.batch = !is_layer && random_.chance(0.1) ? log_uniform(2, 64, 1) : 1;
    if (problem.grouping != Grouping::none) share_among_groups(workload);

    if (!workload.aligned_a) (is_k_major(problem, false) ? problem.k : problem.m) |= 1;
    if (!workload.aligned_b) (is_k_major(problem, true) ? problem.k : problem.n) |= 1;
    if (!workload.aligned_output) problem.n |= 1;
    if (output_n(problem) != problem.n) problem.n = round_up(problem.n, 16);
    return workload;
  }

 private:
  std::int64_t log_uniform(double low, double high, int multiple) {
    return round_up(std::llround(low * std::pow(high / low, random_.uniform())), multiple);
  }

  /// Servers often pad a batch to one of a few sizes.
  std::int64_t tokens() {
    return random_.chance(0.3) ? std::int64_t{1} << random_.below(15) : log_uniform(1, 16384, 1);
  }

  std::int64_t features() { return log_uniform(256, 32768, 64 << random_.below(5)); }

  void share_among_groups(Workload& workload) {
    Problem& problem = workload.problem;
    problem.batch = log_uniform(2, 128, 1);
    const std::int64_t rows = log_uniform(4, 4096, 1);
    if (problem.grouping == Grouping::masked) {
      problem.m = round_up(2 * rows, 128);
      problem.expected_m = rows;
    } else {
      problem.m = problem.batch * round_up(rows, workload.constraints.group_alignment);
    }
  }

  Random random_;
};

}  // namespace

std::vector<Workload> broad_sample(const Workload& form, std::size_t count, std::uint64_t seed) {
  SizeSampler sampler(seed);
  std::vector<Workload> sample;
  sample.reserve(count);
  while (sample.size() < count) sample.push_back(sampler.draw(form));
  return sample;
}

}  // namespace tilewise::gemm::sm90
