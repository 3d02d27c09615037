#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "space/space.hpp"

namespace tilewise::search {

/// A result's number, in the order told.
using Run = std::size_t;

/// Each cost's place among them all, from near 0 for the lowest to near 1. Ties share a place.
std::vector<double> quantiles(std::span<const double> costs);

/// What one search has tried and learnt. Every technique reads the same one.
class History {
 public:
  History(Space space, std::uint64_t seed, std::size_t objectives);

  const Space& space() const { return space_; }
  Random& random() { return random_; }
  /// The parameters that have more than one value.
  const std::vector<std::size_t>& tunable() const { return tunable_; }

  std::size_t runs() const { return points_.size(); }
  const Point& point(Run run) const { return points_[run]; }
  /// One cost for each run: infinite for a failure, and a blend if there are several objectives.
  const std::vector<double>& costs() const { return costs_; }
  bool better(Run a, Run b) const { return costs_[a] < costs_[b]; }
  /// The `count` best runs, best first.
  std::vector<Run> leaders(std::size_t count) const;
  /// Only once there is a run.
  Run best() const { return best_; }
  /// Suggested, but not yet told.
  const std::vector<Point>& pending() const { return pending_; }
  bool seen(const Point& point) const { return told_.contains(point); }

  /// Of the runs that have any.
  const std::map<Run, std::vector<double>>& resources() const { return resources_; }

  void set_resources(Run run, std::span<const double> resources) {
    if (!resources.empty()) resources_[run].assign(resources.begin(), resources.end());
  }
  void mark_pending(const Point& point);
  /// So that they may be suggested again.
  void forget_pending();
  /// False if the point has a result already.
  bool record(const Point& point, std::span<const double> costs);
  /// Draws new weights for the objectives, to aim at another part of the Pareto front.
  void reweigh();

  /// A random point not yet seen, unless there is none.
  std::optional<Point> fresh();
  /// A valid point not yet seen: `point` if it is one, and otherwise one nearby.
  std::optional<Point> fresh_near(const Point& point);
  /// `point` with one parameter changed, and others only as the constraints demand.
  Point mutated(const Point& point);

  auto levels(auto& point, std::size_t i) const {
    return std::span(point).subspan(space_.offset(i), space_.parameters()[i].width());
  }

 private:
  void blend_objectives();
  std::optional<Point> fresh_by_draws(std::size_t draws);
  /// Of any seen point.
  std::optional<Point> fresh_neighbour() const;

  Space space_;
  Random random_;
  std::vector<std::size_t> tunable_;
  std::unordered_map<Point, bool, PointHash> told_;  // false while pending
  std::vector<Point> points_;
  std::vector<Point> pending_;
  std::vector<std::vector<double>> by_objective_;
  std::vector<double> weights_;
  std::vector<double> costs_;
  std::map<Run, std::vector<double>> resources_;
  Run best_ = 0;
  /// Once most of a listed space has been seen: the numbers of the rest.
  std::optional<std::vector<std::uint64_t>> remainder_;
  bool is_exhausted_ = false;
};

}  // namespace tilewise::search
