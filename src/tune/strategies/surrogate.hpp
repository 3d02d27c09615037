#pragma once

#include <memory>

#include "tune/strategies/features.hpp"

namespace tilewise::search {

struct Prediction {
  double mean = 0;
  double deviation = 0;
};

struct Spread {
  double mean = 0;
  double deviation = 0;
};

/// Gives the values zero mean and unit variance, and returns what they had.
Spread standardise(std::vector<double>& values);

/// The mean of how far a result falls below `bar`, counting nothing where it doesn't.
double expected_improvement(const Prediction& prediction, double bar);

/// A cheap stand-in for measuring.
class Surrogate {
 public:
  virtual ~Surrogate() = default;
  /// `targets` have about zero mean and unit variance. Rows past the last target are being
  /// measured now, so that little is left to learn near them.
  virtual void fit(const FeatureRows& rows, std::span<const double> targets, Random& random) = 0;
  virtual std::vector<Prediction> predict(const FeatureRows& rows) const = 0;
};

std::unique_ptr<Surrogate> make_gaussian_process(std::vector<Feature> features);
std::unique_ptr<Surrogate> make_forest();

}  // namespace tilewise::search
