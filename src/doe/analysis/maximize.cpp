#include "doe/analysis/region.hpp"

#include <algorithm>
#include <cmath>

namespace tilewise::analysis {
namespace {

constexpr double most_enumerated = 20000;
constexpr int random_draws = 2000;
constexpr std::size_t climbs = 10;
constexpr int most_rounds = 300;
constexpr double finest_step = 1e-7;
constexpr double no_merit = -std::numeric_limits<double>::infinity();

class Climber {
 public:
  Climber(const Region& region, const Merit& merit) : region_(region), merit_(merit) {}

  const doe::Settings& settings() const { return settings_; }
  double value() const { return value_; }

  /// Moves there, or as near as the runs reach, if that is allowed and better.
  bool offer(const doe::Settings& wanted) {
    const doe::Settings settings = region_.pulled_in(wanted);
    if (!region_.contains(settings)) return false;
    const double value = merit_(settings);
    // Gains that are only rounding would walk a flat factor away from the setting that was run.
    if (!(value - 1e-14 * std::abs(value) > value_)) return false;
    settings_ = settings;
    value_ = value;
    return true;
  }

  void enumerate(doe::Settings& settings) {
    if (settings.size() == region_.size()) return static_cast<void>(offer(settings));
    for (const double choice : region_.choices(settings.size())) {
      settings.push_back(choice);
      enumerate(settings);
      settings.pop_back();
    }
  }

  void climb(Random& random) {
    double step = 1;
    for (int round = 0; round < most_rounds && step > finest_step; ++round) {
      const bool moved = region_.is_mixture() ? exchange_shares(step) : move_each_factor(step);
      if (!move_at_random(random, step) && !moved) step /= 2;
    }
  }

 private:
  double width(std::size_t f) const { return region_.high(f) - region_.low(f); }

  bool offer_setting(std::size_t f, double setting) {
    doe::Settings next = settings_;
    next[f] = setting;
    return setting != settings_[f] && offer(next);
  }

  bool move_each_factor(double step) {
    bool moved = false;
    for (std::size_t f = 0; f < region_.size(); ++f) {
      for (const double choice : region_.choices(f)) moved |= offer_setting(f, choice);
      if (!region_.choices(f).empty()) continue;
      for (const double sign : {-1, 1})
        moved |= offer_setting(f, region_.nearest(f, settings_[f] + sign * step * width(f)));
    }
    return moved;
  }

  bool exchange_shares(double step) {
    bool moved = false;
    for (std::size_t from = 0; from < region_.size(); ++from) {
      for (std::size_t to = 0; to < region_.size(); ++to) {
        doe::Settings next = settings_;
        const double amount = std::min(
            {step * width(from), next[from] - region_.low(from), region_.high(to) - next[to]});
        next[from] -= amount;
        next[to] += amount;
        moved |= from != to && amount > 0 && offer(next);
      }
    }
    return moved;
  }

  /// A slanted ridge or constraint stops every move along an axis.
  bool move_at_random(Random& random, double step) {
    bool moved = false;
    for (int attempt = 0; attempt < 48; ++attempt) {
      doe::Settings next = settings_;
      const doe::Settings toward = region_.draw(random);
      for (std::size_t f = 0; f < next.size(); ++f) {
        if (region_.is_mixture()) {
          next[f] = std::lerp(next[f], toward[f], step);
        } else if (region_.choices(f).empty()) {
          if (random.chance(0.7))
            next[f] = region_.nearest(f, next[f] + random.normal() * step * width(f));
        } else if (random.chance(2 * step / static_cast<double>(next.size()))) {
          next[f] = toward[f];
        }
      }
      moved |= next != settings_ && offer(next);
    }
    return moved;
  }

  const Region& region_;
  const Merit& merit_;
  doe::Settings settings_;
  double value_ = no_merit;
};

bool is_enumerable(const Region& region) {
  double count = 1;
  for (std::size_t f = 0; f < region.size(); ++f)
    count *= static_cast<double>(region.choices(f).size());
  return count > 0 && count <= most_enumerated;
}

}  // namespace

std::optional<doe::Settings> maximize(const Region& region, const Merit& merit,
                                      const std::vector<doe::Settings>& starts) {
  Climber best(region, merit);
  for (const doe::Settings& start : starts) best.offer(start);
  if (is_enumerable(region)) {
    doe::Settings settings;
    best.enumerate(settings);
  } else {
    Random random(1);
    // Each climb but the first starts from the best of its own draws, so that they start far apart.
    for (std::size_t i = 0; i < climbs; ++i) {
      Climber climber(region, merit);
      if (i == 0 && best.value() > no_merit) climber.offer(best.settings());
      for (std::size_t draw = 0; i > 0 && draw < random_draws / climbs; ++draw)
        climber.offer(region.draw(random));
      if (climber.value() == no_merit) continue;
      climber.climb(random);
      best.offer(climber.settings());
    }
  }
  return best.value() > no_merit ? std::optional(best.settings()) : std::nullopt;
}

}  // namespace tilewise::analysis
