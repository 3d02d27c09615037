#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilewise {

/// A median, and an interval that holds the true one whatever the distribution: with about 95%
/// confidence from six samples on, and before that the whole range.
struct Estimate {
  double median = 0;
  double low = 0;
  double high = 0;
};

/// `samples` must not be empty.
Estimate estimate_median(std::vector<double> samples);

/// When to stop repeating a measurement.
struct Repetition {
  int warmup = 1;
  int min_repeats = 7;
  int max_repeats = 100;
  /// Stop once the median's interval reaches no further than this share of it.
  double precision = 0.01;
  /// Stop after this long whatever the count. Zero means no limit.
  double max_seconds = 1;

  /// For `Experiment::method`.
  std::string text() const;
};

/// Calls `sample` until the rule is met, or until the best sample is clearly above `cutoff`.
/// Returns at least one sample, and none from the warm-up.
std::vector<double> sample_until_stable(const Repetition& rule, std::optional<double> cutoff,
                                        const std::function<double()>& sample);

}  // namespace tilewise
