#pragma once

#include <vector>

#include "doe/designs/domain.hpp"

namespace tilewise::doe {

/// Where a setting lies in its factor's range, from 0 to 1. A category is its position, so that any
/// two are at least 1 apart.
double place_of(const Factor& factor, double setting);
/// The square of the distance between places, in which no factor counts for more than 1.
double squared_distance(const Study& study, const Settings& a, const Settings& b);

/// Draws settings that a study allows, with few enough digits to dial in.
class SettingsSource {
 public:
  /// `study` must outlive it.
  SettingsSource(const Study& study, std::uint64_t seed)
      : study_(study), domain_(study, seed), random_(seed + 1) {}

  // Each gives up to `count`, which may repeat.

  std::vector<Settings> anywhere(int count);
  /// A continuous factor stays within `reach` of its range, and few of the others change.
  std::vector<Settings> around(const Settings& centre, double reach, int count);

  /// `point` with fewer digits, if that is allowed.
  Settings tidy(const Settings& point);

 private:
  Settings nudged(Settings point, double reach);
  Settings reblended(Settings point, double reach);

  const Study& study_;
  Domain domain_;
  Random random_;
};

}  // namespace tilewise::doe
