#pragma once

#include <memory>

#include "tune/strategies/surrogate.hpp"

namespace tilewise::search {

/// Configurations at sizes, as the process sees them: a row of each part for each.
struct SizedRows {
  /// The Encoder's features.
  FeatureRows configuration;
  /// The logarithm of each size, about the middle of its range.
  FeatureRows size;
  /// For each pair of a size and a parameter, how much work is wasted, from 0 to 1, if that
  /// parameter is the extent of the tiles that cover that size. Then the Tiling's wastes, and the
  /// forecast loss.
  FeatureRows waste;
  /// The Tiling's counts of tiles and waves.
  FeatureRows shape;
  /// Equal for rows of one problem.
  std::vector<std::size_t> problem;
};

/// A Gaussian process over configurations and sizes together. What a configuration costs is a sum
/// of what it costs at every size, at sizes near this one, at this one alone, and wherever a
/// problem is cut up alike.
class SizeProcess {
 public:
  virtual ~SizeProcess() = default;

  /// As `Surrogate::fit`. It first takes `steps` towards the weights that explain the targets best.
  virtual void fit(const SizedRows& rows, std::span<const double> targets, int steps) = 0;
  /// The deviations are left at zero unless they are asked for.
  virtual std::vector<Prediction> predict(const SizedRows& rows, bool with_deviations) const = 0;
};

/// For rows as wide as those of `like`.
std::unique_ptr<SizeProcess> make_size_process(std::vector<Feature> features,
                                               const SizedRows& like);

}  // namespace tilewise::search
