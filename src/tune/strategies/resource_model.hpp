#pragma once

#include "tune/strategies/history.hpp"
#include "tune/strategies/surrogate.hpp"

namespace tilewise::search {

/// Predicts what compiling a configuration would show, such as its registers and occupancy, from
/// those that were compiled. Resources follow the parameters more simply than the time does, so a
/// few runs pin them down, and they then tell which untried configurations are alike.
class ResourceModel {
 public:
  /// Both must outlive it, and the history must have some resources.
  ResourceModel(const History& history, const Encoder& encoder);

  /// One for each resource, in families from `first_family` on.
  std::vector<Feature> features(std::size_t first_family) const;
  void fit(Random& random);
  /// A row of those features for each point.
  FeatureRows predict(std::span<const Point> points) const;

 private:
  struct Resource {
    std::unique_ptr<Surrogate> surrogate;
    double mean = 0;
    double deviation = 0;
  };

  const History& history_;
  const Encoder& encoder_;
  std::vector<Resource> resources_;
};

}  // namespace tilewise::search
