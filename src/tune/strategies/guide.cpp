#include "tune/strategies/guide.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tilewise::search {
namespace {

/// A ranking is followed for this many runs, and then in every other run up to the second limit.
constexpr std::size_t ranked_runs = 8;
constexpr std::size_t half_ranked_runs = 40;
/// A prior chooses this many runs.
constexpr std::size_t prior_runs = 6;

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

/// How many levels `point` shares with those tried, in all.
std::size_t likeness(const Point& point, const History& history) {
  std::size_t count = 0;
  const auto compare = [&](const Point& other) {
    count += std::inner_product(point.begin(), point.end(), other.begin(), std::size_t{0},
                                std::plus(), std::equal_to());
  };
  for (Run run = 0; run < history.runs(); ++run) compare(history.point(run));
  std::ranges::for_each(history.pending(), compare);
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

  for (const Opinion& opinion :
       std::span(ranked).first(std::min(ranked.size(), half_ranked_runs))) {
    ranked_.push_back(opinion.point);
  }
  if (space.count().exact == favourites_.size()) return;
  Random random(options.seed);
  learn(space, random, measured.empty());
}

std::optional<Point> Guide::suggest(History& history) const {
  const std::size_t turn = history.runs() + history.pending().size();
  if (has_ranking()) {
    if (turn >= half_ranked_runs || (turn >= ranked_runs && turn % 2 == 0)) return {};
    const auto next =
        std::ranges::find_if(ranked_, [&](const Point& point) { return !history.seen(point); });
    return next == ranked_.end() ? std::nullopt : std::optional(*next);
  }
  if (empty() || turn >= prior_runs) return {};
  if (!history.seen(favourites_.front())) return favourites_.front();
  // A prior's leaders are near-copies of its best, and would trap the search if that is wrong
  // here. So spread over its better half.
  std::optional<Point> choice;
  for (int draw = 0; draw < 5; ++draw) {
    const double quantile = 0.5 * std::pow(history.random().uniform(), 2);
    const Point& point =
        favourites_[static_cast<std::size_t>(quantile * static_cast<double>(favourites_.size()))];
    if (history.seen(point)) continue;
    if (!choice || likeness(point, history) < likeness(*choice, history)) choice = point;
  }
  return choice;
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
