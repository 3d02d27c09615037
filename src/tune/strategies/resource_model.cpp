#include "tune/strategies/resource_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace tilewise::search {
namespace {

constexpr std::size_t max_modelled_builds = 64;
/// One kernel's resources span a small part of a feature's range. With less weight, the model can't
/// follow a time that peaks at some occupancy.
constexpr double resource_weight = 30;

}  // namespace

ResourceModel::ResourceModel(const History& history, const Encoder& encoder)
    : history_(history), encoder_(encoder), resources_(history.resources().begin()->second.size()) {
  std::vector<Feature> features = encoder.features();
  // What makes a kernel fast says nothing of what it takes.
  for (Feature& feature : features) {
    feature.slope = 0;
    feature.slope_spread = feature.smooth ? 2 : 0;
  }
  for (Resource& resource : resources_) resource.surrogate = make_gaussian_process(features);
}

std::vector<Feature> ResourceModel::features(std::size_t first_family) const {
  std::vector<Feature> features;
  for (std::size_t i = 0; i < resources_.size(); ++i) {
    features.push_back({.family = first_family + i, .weight = resource_weight, .smooth = true});
  }
  return features;
}

void ResourceModel::fit(Random& random) {
  FeatureRows rows{encoder_.features().size()};
  std::vector<std::vector<double>> columns(resources_.size());
  for (const auto& [run, values] : std::views::reverse(history_.resources())) {
    if (rows.size() == max_modelled_builds) break;
    encoder_.append(history_.point(run), rows.values);
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].push_back(values.at(i));
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Spread spread = standardise(columns[i]);
    resources_[i].mean = spread.mean;
    resources_[i].deviation = spread.deviation;
    resources_[i].surrogate->fit(rows, columns[i], random);
  }
}

FeatureRows ResourceModel::predict(std::span<const Point> points) const {
  FeatureRows rows{encoder_.features().size()};
  for (const Point& point : points) encoder_.append(point, rows.values);
  FeatureRows predicted{resources_.size(), std::vector<float>(points.size() * resources_.size())};
  for (std::size_t i = 0; i < resources_.size(); ++i) {
    const Resource& resource = resources_[i];
    const std::vector<Prediction> predictions = resource.surrogate->predict(rows);
    for (std::size_t row = 0; row < points.size(); ++row) {
      predicted.values[(row * predicted.width) + i] =
          static_cast<float>(resource.mean + (resource.deviation * predictions[row].mean));
    }
  }
  return predicted;
}

}  // namespace tilewise::search
