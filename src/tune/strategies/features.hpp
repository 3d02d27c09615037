#pragma once

#include <span>
#include <vector>

#include "space/space.hpp"

namespace tilewise::search {

/// One number that describes a point. Two points are min(|a - b|, 1) apart in it, so a quantity
/// runs from 0 to 1 and a category is a whole number.
struct Feature {
  /// Features of one family, usually those of one parameter, tend to matter together.
  std::size_t family = 0;
  /// How much it is expected to matter, before any result is known.
  double weight = 1;
  /// Whether the cost is expected to vary smoothly with it.
  bool smooth = false;
  /// The expected linear effect on the standardised cost, and its standard deviation.
  double slope = 0;
  double slope_spread = 0;
};

/// The features of some points, row after row.
struct FeatureRows {
  std::size_t width = 0;
  std::vector<float> values;

  std::size_t size() const { return values.size() / width; }
  std::span<const float> operator[](std::size_t row) const {
    return std::span(values).subspan(row * width, width);
  }
};

/// Describes points in the terms that decide a kernel's speed: sizes by their logarithms, and by
/// whether they are powers of two.
class Encoder {
 public:
  explicit Encoder(const Space& space);

  const std::vector<Feature>& features() const { return features_; }
  void append(const Point& point, std::vector<float>& values) const;

 private:
  struct Axis {
    const Parameter* parameter;
    std::size_t offset;
    /// Whole numbers from zero up, such as a block's width or an unroll factor.
    bool is_size = false;
    bool sometimes_round = false;
    double low = 0;
    double span = 1;
    /// By level, if there are few.
    std::vector<float> places;
  };

  void add_feature(Feature feature, std::size_t family);
  void add_axis(const Parameter& parameter, std::size_t offset);
  static float place(const Axis& axis, Level level);
  /// The share of the point's sizes that are powers of two, among those that could be otherwise.
  /// Large sizes count most: 3 items a thread is harmless, where 96 threads a row is often not.
  double roundness(const Point& point) const;

  Space space_;
  std::vector<Axis> axes_;
  std::vector<Feature> features_;
};

}  // namespace tilewise::search
