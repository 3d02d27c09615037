#include "measure/sampling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/stopwatch.hpp"

namespace tilewise {
namespace {

// One sample may have met an interruption. Three in a row rarely have.
constexpr std::size_t samples_to_convict = 3;

/// How many of `count` sorted samples can be dropped from each end, leaving 95% confidence.
std::size_t spare_samples(std::size_t count) {
  const auto n = static_cast<double>(count);
  double log_term = -n * std::log(2.0);  // of the binomial distribution with p = 1/2
  double tail = std::exp(log_term);
  for (std::size_t spare = 0;; ++spare) {
    const auto k = static_cast<double>(spare);
    log_term += std::log((n - k) / (k + 1));
    tail += std::exp(log_term);
    if (tail > 0.025) return spare;
  }
}

bool is_stable(const std::vector<double>& samples, double precision) {
  const Estimate estimate = estimate_median(samples);
  return estimate.high - estimate.low <= 2 * precision * std::abs(estimate.median);
}

}  // namespace

Estimate estimate_median(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t count = samples.size();
  const std::size_t spare = spare_samples(count);
  return {std::midpoint(samples[(count - 1) / 2], samples[count / 2]), samples[spare],
          samples[count - 1 - spare]};
}

std::string Repetition::text() const {
  return fmt::format("median of {} to {} after {} warm-up, to {:g}% or {:g} s", min_repeats,
                     max_repeats, warmup, precision * 100, max_seconds);
}

std::vector<double> sample_until_stable(const Repetition& rule, std::optional<double> cutoff,
                                        const std::function<double()>& sample) {
  for (int i = 0; i < rule.warmup; ++i) sample();
  const Stopwatch stopwatch;
  const bool fixed_count = rule.min_repeats == rule.max_repeats;
  std::vector<double> samples{sample()};
  while (std::cmp_less(samples.size(), rule.max_repeats)) {
    const bool late = rule.max_seconds > 0 && stopwatch.seconds() >= rule.max_seconds;
    const bool lost =
        cutoff && samples.size() >= samples_to_convict && std::ranges::min(samples) > *cutoff;
    const bool enough = std::cmp_greater_equal(samples.size(), rule.min_repeats);
    if (!fixed_count && (late || lost || (enough && is_stable(samples, rule.precision)))) break;
    samples.push_back(sample());
  }
  return samples;
}

}  // namespace tilewise
