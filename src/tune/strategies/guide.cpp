#include "tune/strategies/guide.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tune/strategies/history.hpp"

namespace tilewise::search {
namespace {

struct Opinion {
  Point point;
  double quantile;
};

/// The results that are in the space, each with its place among them.
std::vector<Opinion> opinions_of(const Space& space, std::span<const PriorResult> results) {
  std::vector<Opinion> opinions;
  std::vector<double> costs;
  for (const auto& [configuration, cost] : results) {
    auto point = space.encode(configuration);
    if (!point || !space.valid(*point)) continue;
    opinions.push_back({std::move(*point), 1});
    costs.push_back(std::isfinite(cost) ? cost : std::numeric_limits<double>::infinity());
  }
  const std::vector<double> places = quantiles(costs);
  for (std::size_t i = 0; i < costs.size(); ++i) {
    if (std::isfinite(costs[i])) opinions[i].quantile = places[i];
  }
  return opinions;
}

/// A ranking's places. A partial one is taken to be the head of the space.
std::vector<Opinion> ranked_opinions(const Space& space, std::span<const Configuration> ranking) {
  std::vector<PriorResult> results;
  for (const Configuration& configuration : ranking) {
    results.push_back({configuration, static_cast<double>(results.size())});
  }
  std::vector<Opinion> opinions = opinions_of(space, results);
  const double share =
      std::clamp(static_cast<double>(opinions.size()) / space.count().estimate, 0.2, 1.0);
  for (Opinion& opinion : opinions) opinion.quantile *= share;
  return opinions;
}

std::size_t differences(const Point& a, const Point& b) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) count += a[i] != b[i] ? 1 : 0;
  return count;
}

}  // namespace

Guide::Guide(const Space& space, const StrategyOptions& options) {
  const std::vector<Opinion> ranked = ranked_opinions(space, options.ranking);
  const std::vector<Opinion> measured = opinions_of(space, options.prior);
  for (const auto* source : {&ranked, &measured}) {
    for (const auto& [point, quantile] : *source) {
      const auto [entry, added] = expectations_.try_emplace(point, quantile);
      entry->second = (entry->second + quantile) / 2;
      if (added) favourites_.push_back(point);
    }
  }
  if (empty()) return;
  std::ranges::stable_sort(favourites_, {},
                           [&](const Point& point) { return expectations_.at(point); });

  // A ranking is followed as it stands. A prior's leaders are near-copies, so take a varied few.
  const std::size_t wanted = 4;
  for (const Opinion& opinion : ranked) {
    if (openers_.size() < wanted) openers_.push_back(opinion.point);
  }
  const std::size_t most = openers_.size() + (measured.empty() ? 0 : wanted);
  for (const Point& point : favourites_) {
    if (openers_.size() == most || expectations_.at(point) > 0.5) break;
    const auto is_unlike = [&](const Point& other) { return differences(point, other) >= 3; };
    if (std::ranges::all_of(openers_, is_unlike)) openers_.push_back(point);
  }

  if (space.count().exact == favourites_.size()) return;
  Random random(options.seed);
  learn(space, random, measured.empty());
}

void Guide::learn(const Space& space, Random& random, bool others_are_worse) {
  constexpr std::size_t max_examples = 2'000;
  const Encoder encoder(space);
  FeatureRows rows{encoder.features().size()};
  std::vector<double> targets;
  const std::size_t stride = 1 + (favourites_.size() / max_examples);
  for (std::size_t i = 0; i < favourites_.size(); i += stride) {
    encoder.append(favourites_[i], rows.values);
    targets.push_back(expectations_.at(favourites_[i]));
  }
  const double tail = (1 + targets.back()) / 2;
  for (std::size_t left = others_are_worse ? 30 + targets.size() : 0; left > 0; --left) {
    const Point point = space.sample_point(random);
    if (expectations_.contains(point)) continue;
    encoder.append(point, rows.values);
    targets.push_back(tail);
  }
  forest_ = make_forest();
  forest_->fit(rows, targets, random);
}

double Guide::expectation(const Point& point, std::span<const float> features) const {
  if (const auto given = expectations_.find(point); given != expectations_.end())
    return given->second;
  return forest_->predict({features.size(), {features.begin(), features.end()}})[0].mean;
}

}  // namespace tilewise::search
