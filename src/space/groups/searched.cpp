// Combinations too many to number. Where valid ones are common, trial and error draws them
// uniformly. Where they are rare, annealing on the constraints' violation walks to one.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "space/effort.hpp"
#include "space/groups/group.hpp"

namespace tilewise {
namespace {

// Efforts, in steps of evaluation.
constexpr std::uint64_t survey_effort = effort(5'000'000);
constexpr std::uint64_t first_find_effort = effort(30'000'000);
constexpr std::uint64_t walk_effort = effort(500'000);
constexpr std::uint64_t settle_effort = effort(50'000);

/// Above this share of valid combinations, trial and error is affordable.
constexpr double common_share = 1e-3;

class SearchedGroup : public Group {
 public:
  SearchedGroup(const PointLayout& layout, std::vector<std::size_t> members,
                std::vector<Constraint> constraints)
      : Group(std::move(members)),
        layout_(layout),
        constraints_(std::move(constraints)),
        first_values_(layout.decode(layout.origin)) {}

  /// Estimates the size and finds a first valid combination. False if there seems to be none.
  bool survey() {
    Random random(0);
    Point point = layout_.origin;
    std::uint64_t work = 0;
    for (; work < survey_effort && hits_ < 2'000; ++trials_) {
      scatter(random, point);
      if (!satisfied(point, work)) continue;
      ++hits_;
      witness_ = point;
    }
    for (work = 0; witness_.empty() && work < first_find_effort;) {
      scatter(random, point);
      if (walk(random, point, {}, work + (4 * walk_effort), work)) witness_ = point;
    }
    return !witness_.empty();
  }

  Size size() const override {
    long double combinations = 1;
    for (const std::size_t i : members()) combinations *= layout_.parameters[i].size();
    // With no hits, three is the most that one would expect with 95% confidence.
    if (hits_ == 0) return {combinations * 3 / trials_, Accuracy::ceiling};
    return {combinations * hits_ / trials_, Accuracy::estimate};
  }

  bool valid(const Point& point) const override {
    std::uint64_t work = 0;
    return satisfied(point, work);
  }

  void draw(Random& random, Point& point) const override {
    const bool common = hits_ > 0 && hits_ >= common_share * trials_;
    std::uint64_t work = 0;
    while (work < 4 * walk_effort) {
      scatter(random, point);
      if (common ? satisfied(point, work) : walk(random, point, {}, work + walk_effort, work))
        return;
    }
    // The last resort: wander from the one combination known to be valid.
    for (const std::size_t i : members()) copy_member(witness_, i, point);
    for (std::size_t step = 0; step < members().size(); ++step) {
      Point moved = point;
      const std::size_t i = random.pick(members());
      layout_.parameters[i].nudge(random, layout_.levels(moved, i));
      if (settle(random, moved, i)) point = moved;
    }
  }

  void spell(std::uint64_t /*index*/, Point& /*point*/) const override {
    fail("the space is too large for its configurations to be numbered");
  }

  bool settle(Random& random, Point& point, std::optional<std::size_t> keep) const override {
    std::uint64_t work = 0;
    return walk(random, point, keep, settle_effort, work);
  }

 private:
  void copy_member(const Point& from, std::size_t i, Point& to) const {
    std::ranges::copy(layout_.levels(from, i), layout_.levels(to, i).begin());
  }

  void scatter(Random& random, Point& point) const {
    for (const auto i : members()) layout_.parameters[i].draw(random, layout_.levels(point, i));
  }

  Value value_of(const Point& point, std::size_t i, std::uint64_t& work) const {
    const Parameter& parameter = layout_.parameters[i];
    work += parameter.continuous() ? 40 : 4 * parameter.width();
    return parameter.decode(layout_.levels(point, i));
  }

  Configuration values_of(const Point& point, std::uint64_t& work) const {
    Configuration values = first_values_;
    work += values.size();
    for (const std::size_t i : members()) values[i] = value_of(point, i, work);
    return values;
  }

  bool satisfied(const Point& point, std::uint64_t& work) const {
    const Configuration values = values_of(point, work);
    return std::ranges::all_of(constraints_, [&](const auto& c) { return c.holds(values, work); });
  }

  /// The total violation, and one violated constraint chosen at random.
  std::pair<double, const Constraint*> assess(const Configuration& values, Random& random,
                                              std::uint64_t& work) const {
    std::pair<double, const Constraint*> result = {0, nullptr};
    std::uint64_t violated = 0;
    for (const Constraint& constraint : constraints_) {
      const double violation = constraint.violation(values, work);
      result.first += violation;
      if (violation > 0 && random.below(++violated) == 0) result.second = &constraint;
    }
    return result;
  }

  bool walk(Random& random, Point& point, std::optional<std::size_t> keep, std::uint64_t limit,
            std::uint64_t& work) const {
    Configuration values = values_of(point, work);
    auto [violation, culprit] = assess(values, random, work);
    Point moved = point;
    while (culprit != nullptr && work++ < limit) {
      const std::size_t i = random.pick(random.chance(0.8) ? culprit->scope() : members());
      if (i == keep) continue;
      layout_.parameters[i].nudge(random, layout_.levels(moved, i));
      const Value before = std::exchange(values[i], value_of(moved, i, work));
      const auto [next, next_culprit] = assess(values, random, work);
      // Mostly cold, to follow faint slopes, with warm moments that climb out of dead ends.
      const double temperature = random.chance(0.1) ? 0.3 : 1e-4;
      if (next <= violation || random.chance(std::exp((violation - next) / temperature))) {
        copy_member(moved, i, point);
        violation = next;
        culprit = next_culprit;
      } else {
        copy_member(point, i, moved);
        values[i] = before;
      }
    }
    return culprit == nullptr;
  }

  const PointLayout& layout_;
  std::vector<Constraint> constraints_;
  Configuration first_values_;
  Point witness_;
  std::uint32_t trials_ = 0;
  std::uint32_t hits_ = 0;
};

}  // namespace

GroupPointer searched_group(const PointLayout& layout, std::vector<std::size_t> members,
                            std::vector<Constraint> constraints) {
  auto group = std::make_unique<SearchedGroup>(layout, std::move(members), std::move(constraints));
  if (!group->survey()) return nullptr;
  return group;
}

}  // namespace tilewise
