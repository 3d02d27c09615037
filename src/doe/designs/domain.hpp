#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "doe/study.hpp"
#include "space/random.hpp"

namespace tilewise::doe {

/// The settings that a study's bounds and constraints allow. Trial and error never lands on an
/// equality or in a corner, so it solves for the comparisons that continuous factors are in.
class Domain {
 public:
  /// `study` must outlive it.
  Domain(const Study& study, std::uint64_t seed);

  /// The continuous factors that it can solve for.
  const std::vector<std::size_t>& solvable() const { return solvable_; }
  std::size_t equalities() const;
  /// The sum of all the factors, if an equality fixes it.
  std::optional<double> constant_total();

  /// Brings `point` within the constraints by changing as few of `movable` as it can, the earlier
  /// ones first. One that reaches a bound stays there. Empty if that isn't enough.
  std::optional<Settings> repair(Settings point, std::vector<std::size_t> movable);
  /// The same, with every solvable factor in a random order.
  std::optional<Settings> repair(Settings point);
  /// Allowed points, evenly distributed. Fewer than `count` if they are very hard to find.
  std::vector<Settings> sample(std::size_t count);

  /// Roughly the nanoseconds spent so far, counted so that they are the same on every machine.
  double work() const { return 20.0 * static_cast<double>(steps_); }

 private:
  struct Limit {
    const Constraint::Comparison* comparison;
    /// Its constraint's arguments, and where the factors that it reads go among them.
    std::vector<Value> arguments;
    std::vector<std::pair<std::size_t, std::size_t>> slots_and_factors;
    /// How far its gap varies within the bounds.
    double spread = 0;
    /// Where the gap may be aimed.
    double low = 0;
    double high = 0;
  };
  /// A gap that is being solved for.
  struct Aim {
    Limit* limit;
    double target;
  };

  void add_limit(const Constraint& constraint, const Constraint::Comparison& comparison);
  bool closes_thin_band(Limit& first, Limit& second);
  double gap(Limit& limit, const Settings& point);
  bool allows(const Settings& point);
  Settings draw_within_bounds();
  std::vector<std::pair<std::size_t, double>> newton_step(std::span<const Aim> aims,
                                                          const Settings& point,
                                                          std::span<const std::size_t> movable);
  void wander(Settings& point);

  const Study& study_;
  Random random_;
  std::vector<Limit> limits_;
  std::vector<std::size_t> solvable_;
  std::uint64_t steps_ = 0;
};

}  // namespace tilewise::doe
