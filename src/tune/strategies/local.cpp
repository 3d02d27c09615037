// Techniques that keep one point at most.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "tune/strategies/technique.hpp"

namespace tilewise::search {
namespace {

/// Random points to choose a start from.
constexpr std::size_t scouting_runs = 5;

class RandomSearch : public Technique {
 public:
  using Technique::Technique;
  std::optional<Point> propose() override { return history_.fresh(); }
};

class ExhaustiveSearch : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() override {
    while (!favourites_.empty() && history_.seen(favourites_.front()))
      favourites_ = favourites_.subspan(1);
    if (!favourites_.empty()) return favourites_.front();
    const Space& space = history_.space();
    if (!space.listed()) return history_.fresh();
    while (next_ < space.size()) {
      Point point = space.point_at(next_++);
      if (!history_.seen(point)) return point;
    }
    return {};
  }

 private:
  std::span<const Point> favourites_ = context_.guide.favourites();
  std::uint64_t next_ = 0;
};

class GreedyMutation : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() override {
    if (history_.runs() < scouting_runs) return history_.fresh();
    Point point = history_.mutated(history_.point(history_.best()));
    while (history_.random().chance(0.3)) point = history_.mutated(point);
    return history_.fresh_near(point);
  }
};

/// The energy is the logarithm of a run's rank, so the temperature means the same for any cost.
class SimulatedAnnealing : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() override {
    if (history_.runs() < scouting_runs) return history_.fresh();
    // The current point has been seen, so this is a step away from it.
    return history_.fresh_near(history_.point(current_));
  }

  void observe(Run run) override {
    constexpr double hottest = 1.0;
    constexpr double coldest = 0.05;
    const double progress = static_cast<double>(run % period_) / static_cast<double>(period_);
    const double temperature = hottest * std::pow(coldest / hottest, progress);
    if (run < scouting_runs) {
      current_ = history_.best();
    } else if (std::isfinite(history_.costs()[run]) &&
               history_.random().chance(std::exp((energy(current_) - energy(run)) / temperature))) {
      current_ = run;
    }
  }

 private:
  double energy(Run run) const {
    const auto ahead = std::ranges::count_if(
        history_.costs(), [own = history_.costs()[run]](double cost) { return cost < own; });
    return std::log1p(static_cast<double>(ahead));
  }

  std::size_t period_ = std::clamp<std::size_t>(context_.budget, 20, 500);
  Run current_ = 0;
};

/// Polls one stride each way along each parameter. It moves on the first improvement, halves the
/// stride when there is none, and starts again elsewhere when the stride can shrink no more.
class PatternSearch : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() override {
    if (history_.runs() < scouting_runs) return history_.fresh();
    while (centre_) {
      while (!poll_.empty() && history_.seen(poll_.back())) poll_.pop_back();
      if (!poll_.empty()) return *own_.insert(poll_.back()).first;
      stride_ /= 2;
      if (stride_ < finest_stride()) centre_.reset();
      if (centre_) plan_poll(*centre_);
    }
    auto restart = history_.fresh();
    if (restart) own_.insert(*restart);
    return restart;
  }

  void observe(Run run) override {
    const bool own = own_.erase(history_.point(run)) > 0;
    const bool improves = !centre_ || history_.better(run, *centre_);
    if (run != history_.best() && !(own && improves)) return;
    stride_ = centre_ ? std::min(2 * stride_, widest_stride) : widest_stride;
    centre_ = run;
    plan_poll(run);
  }

 private:
  static constexpr double widest_stride = 0.25;

  double finest_stride() const {
    Level most = 2;
    for (const Parameter& parameter : history_.space().parameters()) {
      most = std::max(most, parameter.levels());
    }
    return std::max(0.5 / most, 1e-4);
  }

  void plan_poll(Run run) {
    const Point& centre = history_.point(run);
    poll_.clear();
    for (const std::size_t i : history_.tunable()) {
      const Parameter& parameter = history_.space().parameters()[i];
      const std::int64_t stride =
          std::max<std::int64_t>(1, std::llround(stride_ * parameter.levels()));
      for (std::size_t side = 0; side < 2 * parameter.width(); ++side) {
        Point point = centre;
        const std::span<Level> levels = history_.levels(point, i);
        if (parameter.ordered()) {
          const std::int64_t moved = levels[0] + (side == 0 ? -stride : stride);
          levels[0] =
              static_cast<Level>(std::clamp<std::int64_t>(moved, 0, parameter.levels() - 1));
        } else {
          parameter.nudge(history_.random(), levels);
        }
        poll_.push_back(history_.space().repair(point, history_.random(), i));
      }
    }
    history_.random().shuffle(poll_);
  }

  std::optional<Run> centre_;
  double stride_ = widest_stride;  // as a share of each range
  std::vector<Point> poll_;
  std::unordered_set<Point, PointHash> own_;
};

}  // namespace

TechniquePointer exhaustive_search(const Context& context) {
  return std::make_unique<ExhaustiveSearch>(context);
}
TechniquePointer random_search(const Context& context) {
  return std::make_unique<RandomSearch>(context);
}
TechniquePointer simulated_annealing(const Context& context) {
  return std::make_unique<SimulatedAnnealing>(context);
}
TechniquePointer greedy_mutation(const Context& context) {
  return std::make_unique<GreedyMutation>(context);
}
TechniquePointer pattern_search(const Context& context) {
  return std::make_unique<PatternSearch>(context);
}

}  // namespace tilewise::search
