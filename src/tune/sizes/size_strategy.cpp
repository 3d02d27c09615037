#include "tune/sizes/size_strategy.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/ranges.hpp"
#include "tune/sizes/sizes.hpp"
#include "tune/strategies/guide.hpp"

namespace tilewise::search {
namespace {

/// Each size starts with random runs: this many, or its share of the second figure.
constexpr std::size_t least_opening_runs = 2;
constexpr std::size_t all_opening_runs = 8;
/// With a forecast, each is the most promising of so many.
constexpr int opening_draws = 30;
constexpr std::size_t most_neighbour_sizes = 12;
constexpr std::size_t leaders_of_a_size = 4;
constexpr std::size_t most_neighbour_points = 60;
constexpr std::size_t random_candidates = 250;

struct Proposal {
  std::optional<Point> point;
  double gain = 0;
};

/// The leaders here and at the nearest sizes, their neighbours, and a sample of the rest.
std::vector<Point> candidate_points(SizeModel& model, std::size_t size) {
  History& history = model.history(size);
  const Space& space = history.space();
  std::vector<Point> points;
  std::vector<std::size_t> nearest = by_nearness(model.sizes(), model.sizes()[size]);
  nearest.resize(std::min(nearest.size(), most_neighbour_sizes));
  for (const std::size_t other : nearest) {
    const History& theirs = model.history(other);
    for (const Run run : theirs.leaders(leaders_of_a_size)) {
      const std::optional<Point> point = space.encode(theirs.space().decode(theirs.point(run)));
      if (point && space.valid(*point)) points.push_back(*point);
    }
  }
  for (const Run run : history.leaders(2)) {
    std::vector<Point> around = space.neighbours(history.point(run));
    history.random().shuffle(around);
    around.resize(std::min(around.size(), most_neighbour_points));
    std::ranges::move(around, std::back_inserter(points));
  }
  if (space.listed() && space.size() <= random_candidates * 3 / 2) {
    for (std::uint64_t i = 0; i < space.size(); ++i) points.push_back(space.point_at(i));
    return points;
  }
  // Sampling an unlisted space may take a search of its own.
  const std::size_t draws = space.listed() || space.constraints().empty() ? random_candidates : 8;
  for (std::size_t i = 0; i < draws; ++i) points.push_back(space.sample_point(history.random()));
  return points;
}

Proposal best_proposal(SizeModel& model, std::size_t size) {
  const History& history = model.history(size);
  const Space& space = history.space();
  std::unordered_set<Point, PointHash> considered;
  Proposal best;
  const auto consider = [&](std::vector<Point> points) {
    std::erase_if(points, [&](const Point& point) {
      return history.seen(point) || !considered.insert(point).second;
    });
    if (points.empty()) return;
    const std::vector<double> gains = model.expected_gains(
        size, transformed(points, [&](const Point& point) { return space.decode(point); }));
    const auto top = std::ranges::max_element(gains);
    if (!best.point || *top > best.gain) best = {points[top - gains.begin()], *top};
  };
  consider(candidate_points(model, size));
  for (int climb = 0; climb < 2 && best.point; ++climb) consider(space.neighbours(*best.point));
  return best;
}

std::optional<Point> promising_point(SizeModel& model, std::size_t size) {
  History& history = model.history(size);
  std::vector<Point> points;
  for (int draw = 0; draw < opening_draws; ++draw) {
    std::optional<Point> point = history.fresh();
    if (!point) return std::nullopt;
    points.push_back(std::move(*point));
  }
  return std::ranges::min(points, {}, [&](const Point& point) {
    return model.forecast(model.sizes()[size], history.space().decode(point));
  });
}

class SizeStrategy : public Strategy {
 public:
  SizeStrategy(SizeModel& model, std::size_t size) : model_(model), size_(size) {
    // What the last visit had in hand when it ended will never be told.
    model.history(size).forget_pending();
  }

  void tell(const Configuration& configuration, std::span<const double> costs,
            std::span<const double> /*resources*/) override {
    model_.record(size_, configuration, costs.empty() ? HUGE_VAL : costs.front());
  }

 protected:
  SizeModel& model_;
  std::size_t size_;
};

class JointStrategy final : public SizeStrategy {
 public:
  JointStrategy(SizeModel& model, std::size_t size, const StrategyOptions& options)
      : SizeStrategy(model, size), guide_(model.history(size).space(), options) {}

  std::optional<Configuration> ask() override {
    History& history = model_.history(size_);
    const std::size_t opening =
        std::max(least_opening_runs, all_opening_runs / model_.sizes().size());
    std::optional<Point> point;
    if (history.runs() + history.pending().size() < opening) {
      point = guide_.suggest(history);
      if (!point && model_.has_forecast()) point = promising_point(model_, size_);
    } else if (history.runs() > 0) {
      point = best_proposal(model_, size_).point;
    }
    if (!point) point = history.fresh();
    if (!point) return std::nullopt;
    history.mark_pending(*point);
    return history.space().decode(*point);
  }

 private:
  Guide guide_;
};

class SingleTrial final : public SizeStrategy {
 public:
  SingleTrial(SizeModel& model, std::size_t size, Configuration configuration)
      : SizeStrategy(model, size), configuration_(std::move(configuration)) {}

  std::optional<Configuration> ask() override { return std::exchange(configuration_, {}); }

 private:
  std::optional<Configuration> configuration_;
};

}  // namespace

std::unique_ptr<Strategy> make_size_strategy(SizeModel& model, std::size_t size,
                                             const StrategyOptions& options) {
  return std::make_unique<JointStrategy>(model, size, options);
}

std::unique_ptr<Strategy> make_single_trial(SizeModel& model, std::size_t size,
                                            Configuration configuration) {
  return std::make_unique<SingleTrial>(model, size, std::move(configuration));
}

}  // namespace tilewise::search
