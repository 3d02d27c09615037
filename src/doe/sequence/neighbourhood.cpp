#include "doe/sequence/neighbourhood.hpp"

#include <algorithm>
#include <cmath>

#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

constexpr int dialled_digits = 3;

}  // namespace

double place_of(const Factor& factor, double setting) {
  if (factor.continuous()) return (setting - factor.low()) / (factor.high() - factor.low());
  if (factor.kind == Factor::Kind::categorical) return setting;
  const double level = factor.numeric()
                           ? std::ranges::find(factor.numbers, setting) - factor.numbers.begin()
                           : setting;
  return level / static_cast<double>(factor.levels.size() - 1);
}

double squared_distance(const Study& study, const Settings& a, const Settings& b) {
  double sum = 0;
  for (std::size_t f = 0; f < a.size(); ++f) {
    const double gap = place_of(study.factors[f], a[f]) - place_of(study.factors[f], b[f]);
    sum += std::min(gap * gap, 1.0);
  }
  return sum;
}

Settings SettingsSource::tidy(const Settings& point) {
  Settings short_point = point;
  double excess = 0;
  for (std::size_t f = 0; f < point.size(); ++f) {
    if (study_.factors[f].continuous())
      short_point[f] = tidied(study_.factors[f], point[f], dialled_digits);
    excess += short_point[f] - point[f];
  }
  if (!study_.is_mixture()) return domain_.repair(short_point).value_or(point);
  const std::size_t largest = std::ranges::max_element(short_point) - short_point.begin();
  short_point[largest] = rounded(short_point[largest] - excess, 10);
  const bool is_within = short_point[largest] >= study_.factors[largest].low();
  return is_within && is_possible(study_, short_point) ? short_point : point;
}

std::vector<Settings> SettingsSource::anywhere(int count) {
  if (study_.is_mixture() && !study_.constrained_total) return drawn_blends(study_, count, random_);
  std::vector<Settings> points = domain_.sample(count);
  for (Settings& point : points) point = tidy(point);
  return points;
}

Settings SettingsSource::nudged(Settings point, double reach) {
  for (std::size_t f = 0; f < point.size(); ++f) {
    const Factor& factor = study_.factors[f];
    if (factor.continuous()) {
      const double width =
          std::max(reach * (factor.high() - factor.low()), factor.integer ? 1.0 : 0);
      point[f] = tidied(factor, point[f] + width * (2 * random_.uniform() - 1), dialled_digits);
    } else if (random_.chance(1 / static_cast<double>(point.size()))) {
      point[f] = factor.setting(random_.below(factor.levels.size()));
    }
  }
  return point;
}

Settings SettingsSource::reblended(Settings point, double reach) {
  for (std::size_t from = 0; from < point.size(); ++from) {
    const std::size_t to = random_.below(point.size());
    const Factor& giver = study_.factors[from];
    double amount = reach * (giver.high() - giver.low()) * random_.uniform();
    amount = std::min({amount, point[from] - giver.low(), study_.factors[to].high() - point[to]});
    if (giver.integer || study_.factors[to].integer) amount = std::floor(amount);
    point[from] -= amount;
    point[to] += amount;
  }
  return tidy(point);
}

std::vector<Settings> SettingsSource::around(const Settings& centre, double reach, int count) {
  std::vector<Settings> points;
  for (int draw = 0; draw < count; ++draw) {
    const std::optional<Settings> point =
        study_.is_mixture() ? reblended(centre, reach) : domain_.repair(nudged(centre, reach));
    if (point && is_possible(study_, *point)) points.push_back(*point);
  }
  return points;
}

}  // namespace tilewise::doe
