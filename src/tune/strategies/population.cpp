// Techniques that keep a population. All are steady-state: none waits for a generation to finish,
// so any number of proposals may be in flight.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tune/strategies/technique.hpp"

namespace tilewise::search {
namespace {

/// Small budgets need small populations to get through any generations at all.
std::size_t population_size(std::size_t budget) {
  return std::clamp<std::size_t>(std::lround(std::sqrt(budget)), 6, 40);
}

/// A point in the unit cube. A permutation has a coordinate for each item: where it stands.
using Position = std::vector<double>;

Position position_of(const History& history, const Point& point) {
  Position position(point.size());
  for (const std::size_t i : history.tunable()) {
    const auto levels = history.levels(point, i);
    const double count = history.space().parameters()[i].levels();
    double* coordinates = &position[history.space().offset(i)];
    if (levels.size() == 1) coordinates[0] = (levels[0] + 0.5) / count;
    for (Level place = 0; levels.size() > 1 && place < levels.size(); ++place) {
      coordinates[levels[place]] = (place + 0.5) / count;
    }
  }
  return position;
}

Point point_nearest(const History& history, const Position& position) {
  Point point(position.size());
  for (const std::size_t i : history.tunable()) {
    const auto levels = history.levels(point, i);
    const double count = history.space().parameters()[i].levels();
    const double* coordinates = &position[history.space().offset(i)];
    std::iota(levels.begin(), levels.end(), 0);
    std::ranges::stable_sort(levels, {}, [&](Level item) { return coordinates[item]; });
    if (levels.size() == 1)
      levels[0] = static_cast<Level>(std::clamp(coordinates[0] * count, 0.0, count - 1));
  }
  return point;
}

/// The best runs so far breed, by tournament, uniform crossover and mutation.
class GeneticAlgorithm : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() override {
    if (history_.runs() < size_) return history_.fresh();
    Random& random = history_.random();
    const std::vector<Run> population = history_.leaders(size_);
    const auto tournament = [&] {
      const std::size_t first = random.below(size_);
      return history_.point(population[std::min(first, random.below(size_))]);
    };
    Point child = tournament();
    const Point other = tournament();
    for (const std::size_t i : history_.tunable())
      cross(history_.levels(child, i), history_.levels(other, i));
    return history_.fresh_near(random.chance(0.5) ? history_.mutated(child) : child);
  }

 private:
  /// A permutation keeps its start, and takes the order of the rest from the other parent.
  void cross(std::span<Level> child, std::span<const Level> other) {
    if (child.size() == 1) {
      if (history_.random().chance(0.5)) child[0] = other[0];
      return;
    }
    std::ranges::sort(child.subspan(history_.random().below(child.size())), {},
                      [&](Level item) { return std::ranges::find(other, item); });
  }

  std::size_t size_ = population_size(context_.budget);
};

/// Members take turns to propose, and each remembers the best of its own proposals.
class Population : public Technique {
 public:
  using Technique::Technique;

  std::optional<Point> propose() final {
    if (history_.runs() < size_) return history_.fresh();
    if (members_.empty()) members_ = history_.leaders(size_);
    const std::size_t member = turn_++ % size_;
    auto point = history_.fresh_near(point_nearest(history_, move(member)));
    if (point) proposers_[*point] = member;
    return point;
  }

  void observe(Run run) final {
    const auto proposer = proposers_.extract(history_.point(run));
    if (proposer && !history_.better(members_[proposer.mapped()], run))
      members_[proposer.mapped()] = run;
  }

 protected:
  virtual Position move(std::size_t member) = 0;

  std::size_t size() const { return size_; }
  Random& random() { return history_.random(); }
  Position best_of(std::size_t member) const {
    return position_of(history_, history_.point(members_[member]));
  }
  Position best_of_all() const { return position_of(history_, history_.point(history_.best())); }

 private:
  std::size_t size_ = population_size(context_.budget);
  std::size_t turn_ = 0;
  std::vector<Run> members_;
  std::unordered_map<Point, std::size_t, PointHash> proposers_;
};

/// DE/best/1/bin, with the scale drawn anew for each trial.
class DifferentialEvolution : public Population {
 public:
  using Population::Population;

 protected:
  Position move(std::size_t member) override {
    constexpr double crossover_rate = 0.7;
    const std::size_t first = random().below(size());
    const Position a = best_of(first);
    const Position b = best_of((first + 1 + random().below(size() - 1)) % size());
    const Position best = best_of_all();
    const double scale = 0.5 + (0.5 * random().uniform());
    Position trial = best_of(member);
    const std::size_t certain = random().below(trial.size());
    for (std::size_t i = 0; i < trial.size(); ++i) {
      if (i == certain || random().chance(crossover_rate))
        trial[i] = best[i] + (scale * (a[i] - b[i]));
    }
    return trial;
  }
};

class ParticleSwarm : public Population {
 public:
  using Population::Population;

 protected:
  Position move(std::size_t member) override {
    // Clerc and Kennedy's constriction coefficients.
    constexpr double inertia = 0.7298;
    constexpr double attraction = 1.4962;
    const Position own = best_of(member);
    const Position best = best_of_all();
    if (member == particles_.size()) {
      particles_.push_back({own, own});
      for (double& speed : particles_.back().velocity) speed = 0.5 * (random().uniform() - 0.5);
    }
    auto& [position, velocity] = particles_[member];
    for (std::size_t i = 0; i < position.size(); ++i) {
      velocity[i] *= inertia;
      velocity[i] += attraction * random().uniform() * (own[i] - position[i]);
      velocity[i] += attraction * random().uniform() * (best[i] - position[i]);
      const double unbounded = position[i] + velocity[i];
      position[i] = std::clamp(unbounded, 0.0, 1.0);
      if (position[i] != unbounded) velocity[i] *= -0.5;
    }
    return position;
  }

 private:
  struct Particle {
    Position position;
    Position velocity;
  };
  std::vector<Particle> particles_;
};

}  // namespace

TechniquePointer genetic_algorithm(const Context& context) {
  return std::make_unique<GeneticAlgorithm>(context);
}
TechniquePointer differential_evolution(const Context& context) {
  return std::make_unique<DifferentialEvolution>(context);
}
TechniquePointer particle_swarm(const Context& context) {
  return std::make_unique<ParticleSwarm>(context);
}

}  // namespace tilewise::search
