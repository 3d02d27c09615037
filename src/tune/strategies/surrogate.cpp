#include "tune/strategies/surrogate.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace tilewise::search {

Spread standardise(std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double variance = 0;
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  const double deviation = std::sqrt(variance + 1e-12);
  for (double& value : values) value = (value - mean) / deviation;
  return {mean, deviation};
}

double expected_improvement(const Prediction& prediction, double bar) {
  const double gain = bar - prediction.mean;
  const double z = gain / prediction.deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return (gain * std::erfc(-z / std::numbers::sqrt2) / 2) + (prediction.deviation * density);
}

}  // namespace tilewise::search
