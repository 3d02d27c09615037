#pragma once

#include <unordered_map>

#include "tune/strategies/history.hpp"
#include "tune/strategies/surrogate.hpp"
#include "tune/strategy.hpp"

namespace tilewise::search {

/// What is believed before anything is measured, from a prior's results and a ranking.
class Guide {
 public:
  Guide(const Space& space, const StrategyOptions& options);

  bool empty() const { return favourites_.empty(); }
  bool has_ranking() const { return !ranked_.empty(); }
  /// The points that it was told of, most promising first.
  std::span<const Point> favourites() const { return favourites_; }
  /// The point that any search should try now, if the guide has a say in this run.
  std::optional<Point> suggest(History& history) const;
  /// From near 0 for the most promising point to near 1. It is a forest's guess, from the point's
  /// Encoder features, if the point was not among those given.
  double expectation(const Point& point, std::span<const float> features) const;

 private:
  void learn(const Space& space, Random& random, bool others_are_worse);

  std::unordered_map<Point, double, PointHash> expectations_;
  std::vector<Point> favourites_;
  std::vector<Point> ranked_;
  std::unique_ptr<Surrogate> forest_;
};

}  // namespace tilewise::search
