#include "tune/strategies/history.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/ranges.hpp"

namespace tilewise::search {
namespace {

constexpr double failed_cost = std::numeric_limits<double>::infinity();

/// Scales costs so that the best is 0 and the median 1. A slow outlier would flatten a range.
std::vector<double> scaled_to_median(std::vector<double> costs) {
  std::vector<double> finite = costs;
  std::erase(finite, failed_cost);
  if (finite.empty()) return costs;
  const auto middle = finite.begin() + (std::ssize(finite) / 2);
  std::ranges::nth_element(finite, middle);
  const auto [low, high] = std::ranges::minmax(finite);
  const double unit = *middle > low ? *middle - low : high - low;
  for (double& cost : costs) cost = (cost - low) / (unit > 0 ? unit : 1);
  return costs;
}

}  // namespace

std::vector<double> quantiles(std::span<const double> costs) {
  std::vector<double> sorted(costs.begin(), costs.end());
  std::ranges::sort(sorted);
  return transformed(costs, [&](double cost) {
    const auto [first, end] = std::ranges::equal_range(sorted, cost);
    const auto twice_the_rank = (first - sorted.begin()) + (end - sorted.begin());
    return static_cast<double>(twice_the_rank) / static_cast<double>(2 * sorted.size());
  });
}

History::History(Space space, std::uint64_t seed, std::size_t objectives)
    : space_(std::move(space)), random_(seed), by_objective_(objectives), weights_(objectives, 1) {
  for (std::size_t i = 0; i < space_.parameters().size(); ++i) {
    if (space_.parameters()[i].levels() > 1) tunable_.push_back(i);
  }
}

std::vector<Run> History::leaders(std::size_t count) const {
  std::vector<Run> order = indices(runs());
  const auto end = order.begin() + static_cast<std::ptrdiff_t>(std::min(count, runs()));
  std::ranges::partial_sort(order, end, {}, [&](Run run) { return std::pair(costs_[run], run); });
  order.erase(end, order.end());
  return order;
}

void History::mark_pending(const Point& point) {
  told_[point] = false;
  pending_.push_back(point);
}

void History::forget_pending() {
  if (pending_.empty()) return;
  for (const Point& point : std::exchange(pending_, {})) told_.erase(point);
  remainder_.reset();
  is_exhausted_ = false;
}

bool History::record(const Point& point, std::span<const double> costs) {
  const bool failed =
      costs.empty() || !std::ranges::all_of(costs, [](double cost) { return std::isfinite(cost); });
  if (!failed && costs.size() != by_objective_.size()) {
    reject("a result has {} costs, but the search has {} objectives", costs.size(),
           by_objective_.size());
  }
  if (std::exchange(told_[point], true)) return false;
  std::erase(pending_, point);
  points_.push_back(point);
  for (std::size_t i = 0; i < by_objective_.size(); ++i) {
    by_objective_[i].push_back(failed ? failed_cost : costs[i]);
  }
  if (by_objective_.size() > 1) {
    blend_objectives();
  } else {
    costs_.push_back(by_objective_[0].back());
    if (better(runs() - 1, best_)) best_ = runs() - 1;
  }
  return true;
}

void History::reweigh() {
  if (weights_.size() == 1) return;
  for (double& weight : weights_) weight = -std::log(1 - random_.uniform());
  // Now and then one objective nearly alone, since the ends of the front matter most.
  if (random_.chance(0.3)) weights_[random_.below(weights_.size())] *= 100;
  blend_objectives();
}

/// Augmented Chebyshev scalarisation, which unlike a weighted sum can reach a concave front.
void History::blend_objectives() {
  costs_.assign(runs(), 0);
  std::vector<double> sums(runs());
  for (std::size_t i = 0; i < by_objective_.size(); ++i) {
    const std::vector<double> scaled = scaled_to_median(by_objective_[i]);
    for (Run run = 0; run < runs(); ++run) {
      const double term = (weights_[i] + 1e-9) * scaled[run];
      costs_[run] = std::max(costs_[run], term);
      sums[run] += term;
    }
  }
  for (Run run = 0; run < runs(); ++run) costs_[run] += 0.05 * sums[run];
  best_ = std::ranges::min_element(costs_) - costs_.begin();
}

std::optional<Point> History::fresh() {
  if (space_.listed() && !remainder_ && told_.size() >= space_.size() / 2) {
    remainder_ = indices<std::uint64_t>(space_.size());
  }
  if (remainder_) {
    while (!remainder_->empty()) {
      std::swap(remainder_->back(), (*remainder_)[random_.below(remainder_->size())]);
      Point point = space_.point_at(remainder_->back());
      if (!seen(point)) return point;
      remainder_->pop_back();
    }
    return {};
  }
  if (is_exhausted_) return {};
  // An unlisted space gives no sign of running out, and may seldom draw what is left of it. Where
  // draws are even, ten for each seen point miss a last one once in 20,000 searches.
  constexpr std::size_t first_draws = 200;
  constexpr std::size_t draws_per_seen = 10;
  std::optional<Point> point = fresh_by_draws(first_draws);
  if (!point) point = fresh_neighbour();
  if (!point) point = fresh_by_draws(draws_per_seen * told_.size());
  is_exhausted_ = !point;
  return point;
}

std::optional<Point> History::fresh_by_draws(std::size_t draws) {
  for (std::size_t draw = 0; draw < draws; ++draw) {
    Point point = space_.sample_point(random_);
    if (!seen(point)) return point;
  }
  return {};
}

std::optional<Point> History::fresh_neighbour() const {
  for (const std::vector<Point>* points : {&pending_, &points_}) {
    for (const Point& point : std::views::reverse(*points)) {
      for (const Point& neighbour : space_.neighbours(point)) {
        if (!seen(neighbour)) return neighbour;
      }
    }
  }
  return {};
}

std::optional<Point> History::fresh_near(const Point& point) {
  const Point start = space_.repair(point, random_);
  Point candidate = start;
  for (int attempt = 0; attempt < 30 && seen(candidate); ++attempt) {
    candidate = mutated(attempt < 15 ? start : candidate);
  }
  return seen(candidate) ? fresh() : candidate;
}

Point History::mutated(const Point& point) {
  if (tunable_.empty()) return point;
  Point result = point;
  const std::size_t i = random_.pick(tunable_);
  space_.parameters()[i].nudge(random_, levels(result, i));
  return space_.repair(result, random_, i);
}

}  // namespace tilewise::search
