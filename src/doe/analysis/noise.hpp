#pragma once

#include <vector>

#include "doe/analysis/least_squares.hpp"

namespace tilewise::analysis {

/// One term's sum of squares, which is noise if the term does nothing.
struct Contrast {
  SumOfSquares squares;
  /// Main effects are real more often than other terms.
  bool is_main = false;
};

/// The noise of an experiment with few runs to spare, judged from its residual together with the
/// terms that look like noise. Lenth's method does that only where most terms are noise. This
/// weighs every way of dividing them into noise and effects, as Box and Meyer do, and turns the
/// odds into p-values by simulating the same terms with noise alone.
class PooledNoise {
 public:
  static constexpr std::size_t most_contrasts = 256;

  /// Each sum of squares that has degrees of freedom must be positive.
  PooledNoise(const std::vector<Contrast>& contrasts, SumOfSquares residual);

  /// Of one run.
  double std_dev() const { return std_dev_; }
  /// One for each contrast.
  const std::vector<double>& p_values() const { return p_values_; }
  /// The chance that noise gives so large a sum, for one that is part of the i-th contrast.
  double tail(SumOfSquares squares, std::size_t i) const;

 private:
  std::vector<double> scales_;
  /// For each contrast, how likely each scale of noise is if it is an effect.
  std::vector<std::vector<double>> beliefs_;
  std::vector<double> p_values_;
  double std_dev_ = 0;
};

}  // namespace tilewise::analysis
