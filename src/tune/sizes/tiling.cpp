#include "tune/sizes/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "device/description.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise::search {
namespace {

constexpr std::int64_t smallest_tile = 8;
constexpr int usual_sms = 100;
/// Loading an element takes about as long as so many multiplications.
constexpr double products_a_load = 64;

double count_in(const Value& value) { return std::max(value.as_real(), 1.0); }

Value largest(const Parameter& parameter) { return parameter.at(parameter.levels() - 1); }

/// Its logarithm, within the range in which that makes a difference.
float octaves(double count, double low, double high, double unit) {
  return static_cast<float>(std::clamp(std::log2(count), low, high) / unit);
}

/// These count for more than the waste of a parameter that only may be a tile.
float waste_of(double count) { return static_cast<float>(wasted_doublings(count, 4) / 1.5); }

}  // namespace

bool may_be_a_tile(const Parameter& parameter) {
  return parameter.kind() == Parameter::Kind::integer && parameter.levels() > 1 &&
         largest(parameter) >= smallest_tile;
}

double wasted_doublings(double count, double most) {
  return std::min(std::log2(std::ceil(count) / count), most);
}

Tiling::Tiling(const Space& space, std::span<const Variables> sizes) {
  const std::vector<Parameter>& parameters = space.parameters();
  for (const auto& constant : sizes.front()) {
    if (!is_magnitude(sizes, constant.first)) continue;
    const std::string size = lower(constant.first);
    std::optional<std::size_t> tile;
    std::optional<std::size_t> split;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::string name = lower(parameters[i].name());
      if (name == "split_" + size) {
        if (parameters[i].kind() == Parameter::Kind::integer) split = i;
      } else if ((name.ends_with("_" + size) || name == "b" + size) &&
                 may_be_a_tile(parameters[i])) {
        // A tile is larger than a group or a cluster of them.
        if (!tile || largest(parameters[i]) > largest(parameters[*tile])) tile = i;
      }
    }
    if (tile) cuts_.push_back({constant.first, size == "k" || split.has_value(), *tile, split});
  }
}

void Tiling::set_device(std::string_view product) {
  for (const DeviceDescription& known : known_devices()) {
    if (known.product == product) sms_ = known.sms;
  }
}

double Tiling::Cut::tiles(const Variables& sizes, const Configuration& configuration) const {
  return sizes.at(size).as_real() / count_in(configuration[tile]);
}

double Tiling::Cut::parts(const Configuration& configuration) const {
  return split ? count_in(configuration[*split]) : 1;
}

double Tiling::waves(const Variables& size, const Configuration& configuration) const {
  double blocks = 1;
  for (const Cut& cut : cuts_) {
    blocks *= cut.is_loop ? cut.parts(configuration) : std::ceil(cut.tiles(size, configuration));
  }
  return blocks / sms_.value_or(usual_sms);
}

void Tiling::describe(const Variables& size, const Configuration& configuration,
                      SizedRows& rows) const {
  if (cuts_.empty()) return;
  std::vector<float>& shape = rows.shape.values;
  for (const Cut& cut : cuts_) {
    const double tiles = cut.tiles(size, configuration);
    shape.push_back(cut.is_loop ? octaves(tiles / cut.parts(configuration), 0, 5, 3)
                                : octaves(tiles, -3, 3, 3));
    rows.waste.values.push_back(waste_of(tiles));
  }
  const double count = waves(size, configuration);
  shape.push_back(octaves(count, -5, 2, 2));
  shape.push_back(sms_ ? static_cast<float>(wasted_doublings(count, 1)) : 0);
  rows.waste.values.push_back(sms_ ? waste_of(count) : 0);
}

bool Tiling::has_forecast() const {
  return sms_ && cuts_.size() == 3 && std::ranges::count(cuts_, true, &Cut::is_loop) == 1;
}

double Tiling::forecast(const Variables& size, const Configuration& configuration) const {
  double doublings = wasted_doublings(waves(size, configuration), HUGE_VAL);
  double loads = 0;
  for (const Cut& cut : cuts_) {
    doublings += wasted_doublings(cut.tiles(size, configuration), HUGE_VAL);
    if (!cut.is_loop) loads += products_a_load / count_in(configuration[cut.tile]);
  }
  return std::exp2(doublings) * (1 + loads);
}

}  // namespace tilewise::search
