#include "tune/strategies/features.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilewise::search {
namespace {

/// Past this many levels, single values no longer have a character of their own.
constexpr Level tabulated_levels = 4096;

constexpr Feature category_feature = {.weight = 0.6};
constexpr Feature identity_feature = {.weight = 0.06};
constexpr Feature power_of_two_feature = {.weight = 0.4, .slope_spread = 0.4};
/// Warps, cache lines and problem sizes come in powers of two, so sizes that do are likelier to
/// be fast. A few results to the contrary outweigh this.
constexpr Feature roundness_feature = {.weight = 0, .slope = -1.5, .slope_spread = 1};

/// The more values a parameter has, the more the cost can bend along it. Among sizes of which
/// only some are round, though, alignment explains much of what would look like bending.
Feature magnitude_feature(Level levels, bool sometimes_round) {
  return {.weight = 0.15 * std::clamp<Level>(levels, 4, sometimes_round ? 6 : 32), .smooth = true};
}

/// Every number up to a dozen or two is a count, of stages perhaps, with nothing to align to.
bool is_count(const Parameter& parameter) {
  const Level levels = parameter.levels();
  return levels > 8 && levels <= 32 && parameter.at(levels - 1) <= levels;
}

/// Zero is round too, since it usually switches something off.
bool is_round(const Value& size) {
  return std::popcount(static_cast<std::uint64_t>(size.as_integer())) <= 1;
}

bool is_quantity(const Parameter& parameter) {
  return parameter.ordered() && parameter.levels() > 2;
}

double log_size(const Value& size) { return std::log2(std::max(size.as_real(), 0.5)); }

}  // namespace

Encoder::Encoder(const Space& space) : space_(space) {
  for (std::size_t i = 0; i < space_.parameters().size(); ++i) {
    if (space_.parameters()[i].levels() > 1) add_axis(space_.parameters()[i], space_.offset(i));
  }
  add_feature(roundness_feature, axes_.size());
}

void Encoder::add_feature(Feature feature, std::size_t family) {
  feature.family = family;
  features_.push_back(feature);
}

void Encoder::add_axis(const Parameter& parameter, std::size_t offset) {
  const std::size_t family = axes_.size();
  Axis& axis = axes_.emplace_back(Axis{&parameter, offset});
  if (parameter.width() > 1) {
    const Feature item_position = {.weight = 4.0 / parameter.levels()};
    for (Level item = 0; item < parameter.levels(); ++item) add_feature(item_position, family);
    return;
  }
  if (!is_quantity(parameter)) {
    add_feature(category_feature, family);
    return;
  }
  axis.is_size = parameter.kind() == Parameter::Kind::integer && parameter.at(0) >= 0;
  if (axis.is_size) {
    axis.low = log_size(parameter.at(0));
    axis.span = log_size(parameter.at(parameter.levels() - 1)) - axis.low;
    axis.is_size = axis.span > 0;
  }
  if (parameter.levels() > tabulated_levels) {
    add_feature(magnitude_feature(parameter.levels(), false), family);
    return;
  }
  std::vector<float> places;
  Level round_levels = 0;
  for (Level level = 0; level < parameter.levels(); ++level) {
    places.push_back(place(axis, level));
    if (axis.is_size && is_round(parameter.at(level))) ++round_levels;
  }
  axis.places = std::move(places);
  axis.sometimes_round =
      round_levels > 0 && round_levels < parameter.levels() && !is_count(parameter);
  add_feature(magnitude_feature(parameter.levels(), axis.sometimes_round), family);
  add_feature(identity_feature, family);
  if (axis.sometimes_round) add_feature(power_of_two_feature, family);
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
    const bool quantity = is_quantity(parameter);
    if (quantity) values.push_back(place(axis, level));
    if (!quantity || !axis.places.empty()) values.push_back(static_cast<float>(level));
    if (axis.sometimes_round) values.push_back(is_round(parameter.at(level)) ? 1 : 0);
  }
  values.push_back(static_cast<float>(roundness(point)));
}

double Encoder::roundness(const Point& point) const {
  double round = 0;
  double total = 0;
  for (const Axis& axis : axes_) {
    if (!axis.sometimes_round) continue;
    const double weight = (axis.low + axis.span) * (axis.low + axis.span);
    total += weight;
    if (is_round(axis.parameter->at(point[axis.offset]))) round += weight;
  }
  constexpr double weight_of_64 = 36;
  return round / std::max(total, weight_of_64);
}

}  // namespace tilewise::search
