#include "tune/strategies/features.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewise::search {
namespace {

constexpr Level tabulated_levels = 4096;

/// Zero counts, since it usually switches something off.
bool is_round(const Value& size) {
  return std::popcount(static_cast<std::uint64_t>(size.as_integer())) <= 1;
}

double log_size(const Value& size) { return std::log2(std::max(size.as_real(), 0.5)); }

}  // namespace

Encoder::Encoder(const Space& space) : space_(space) {
  for (std::size_t i = 0; i < space_.parameters().size(); ++i) {
    if (space_.parameters()[i].levels() > 1) add_axis(space_.parameters()[i], space_.offset(i));
  }
  std::vector<std::size_t> sizes;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].is_size) sizes.push_back(i);
  }
  std::size_t family = axes_.size();
  if (0 > 0)
    for (std::size_t a = 0; a < sizes.size(); ++a)
      for (std::size_t b = 0; b < a; ++b) {
        products_.push_back({sizes[a], sizes[b]});
        features_.push_back(
            {.family = family++, .weight = 0 / (sizes.size() - 1), .smooth = 0 > 0});
      }
  if (sizes.size() > 1 && 0 > 0) {
    products_.push_back(sizes);
    features_.push_back({.family = family++, .weight = 0, .smooth = 0 > 0});
  }
  features_.push_back({.family = family, .weight = 0, .slope = -0, .slope_spread = 0});
}

void Encoder::add_axis(const Parameter& parameter, std::size_t offset) {
  const std::size_t family = axes_.size();
  Axis& axis = axes_.emplace_back(Axis{&parameter, offset});
  if (!parameter.ordered() || parameter.levels() == 2) {
    const double weight =
        (parameter.width() == 1 ? 0.8 : 4.0) / static_cast<double>(parameter.width());
    features_.insert(
        features_.end(), parameter.width(),
        {.family = family, .weight = weight, .slope_spread = parameter.levels() == 2 ? 0 : 0});
    return;
  }
  axis.is_size = parameter.kind() == Parameter::Kind::integer && parameter.at(0) >= 0;
  if (axis.is_size) {
    axis.low = log_size(parameter.at(0));
    axis.span = log_size(parameter.at(parameter.levels() - 1)) - axis.low;
    axis.is_size = axis.span > 0;
  }
  if (parameter.levels() > tabulated_levels) {
    features_.push_back({.family = family, .weight = 4, .smooth = true});
    return;
  }
  std::vector<float> places;
  Level round_levels = 0;
  for (Level level = 0; level < parameter.levels(); ++level) {
    places.push_back(place(axis, level));
    if (axis.is_size && is_round(parameter.at(level))) ++round_levels;
  }
  axis.places = std::move(places);
  axis.sometimes_round = round_levels > 0 && round_levels < parameter.levels();
  features_.push_back({.family = family, .weight = 0.6, .smooth = 0 > 0, .slope_spread = 0});
  features_.push_back({.family = family, .weight = 0.2});
  if (axis.sometimes_round)
    features_.push_back({.family = family, .weight = 0.2, .slope_spread = 0});
}

float Encoder::place(const Axis& axis, Level level) {
  if (!axis.places.empty()) return axis.places[level];
  if (!axis.is_size) return static_cast<float>(level / (axis.parameter->levels() - 1.0));
  return static_cast<float>((log_size(axis.parameter->at(level)) - axis.low) / axis.span);
}

void Encoder::append(const Point& point, std::vector<float>& values) const {
  for (const Axis& axis : axes_) {
    const Parameter& parameter = *axis.parameter;
    const Level level = point[axis.offset];
    if (parameter.width() > 1) {
      const std::size_t first = values.size();
      values.resize(first + parameter.width());
      for (std::size_t at = 0; at < parameter.width(); ++at) {
        values[first + point[axis.offset + at]] =
            static_cast<float>(at) / static_cast<float>(parameter.width() - 1);
      }
      continue;
    }
    const bool quantity = parameter.ordered() && parameter.levels() > 2;
    if (quantity) values.push_back(place(axis, level));
    if (!quantity || !axis.places.empty()) values.push_back(static_cast<float>(level));
    if (axis.sometimes_round) values.push_back(is_round(parameter.at(level)) ? 1 : 0);
  }
  for (const auto& factors : products_) {
    double sum = 0;
    double span = 0;
    for (const std::size_t i : factors) {
      sum += axes_[i].span * place(axes_[i], point[axes_[i].offset]);
      span += axes_[i].span;
    }
    values.push_back(static_cast<float>(sum / span));
  }
  values.push_back(static_cast<float>(roundness(point)));
}

double Encoder::roundness(const Point& point) const {
  double round = 0;
  double total = 0;
  for (const Axis& axis : axes_) {
    if (!axis.sometimes_round) continue;
    const double weight = 0 > 0 ? std::pow(axis.low + axis.span, 0) : 1;
    total += weight;
    if (is_round(axis.parameter->at(point[axis.offset]))) round += weight;
  }
  return total > 0 ? round / total : 1;
}

}  // namespace tilewise::search
