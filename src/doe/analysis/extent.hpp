#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "doe/analysis/model.hpp"

namespace tilewise::analysis {

/// How far the runs reach in the factors that a model takes as curves: the ellipsoid of their own
/// shape that just holds them. That is a ball for a central composite or Box-Behnken design, which
/// leaves out the corners, and a thin one where factors moved together. A factor with two levels
/// has no part in it, since a fraction stands for the corners that it skips.
class Extent {
 public:
  Extent(const Dataset& data, std::span<const Model* const> models);

  /// A setting that is `unknown` is taken to be central.
  bool contains(const doe::Settings& settings) const { return reach(settings) <= limit_; }
  /// Moves a point that lies outside towards the centre, as far as the edge.
  void pull_in(doe::Settings& settings) const;

 private:
  Eigen::ArrayXd curved_part(const doe::Settings& settings) const;
  /// The Mahalanobis distance from the centre.
  double reach(const doe::Settings& settings) const;

  std::vector<std::size_t> factors_;
  Eigen::ArrayXd centre_;
  /// The principal axes as rows, each divided by the runs' spread along it.
  Eigen::MatrixXd axes_;
  double limit_ = 0;
};

}  // namespace tilewise::analysis
