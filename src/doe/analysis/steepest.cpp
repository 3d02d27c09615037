#include "doe/analysis/steepest.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise::analysis {
namespace {

/// In coded units.
constexpr double path_stride = 0.5;

/// A table cannot say which of its numbers are continuous.
bool can_slide(const Dataset& data, const doe::Factor& factor) {
  return data.source == Dataset::Source::design ? factor.continuous() : factor.numeric();
}

Fit plane_of(const Analysis& analysis) {
  const Dataset& data = *analysis.sample->data;
  std::vector<Part> parts;
  for (const doe::Factor& factor : data.study.factors)
    parts.push_back({parts.size(), can_slide(data, factor) ? 1 : 0});
  if (data.study.is_mixture() || std::ranges::all_of(parts, &Part::by_level)) {
    reject(R"(--steepest needs a factor of "type": "continuous" that is no part of a mixture, )"
           "and {} has none",
           data.study.file.string());
  }
  return {*analysis.sample, Model(data, analysis.fit->model().codings(), main_effects(parts))};
}

class PathFinder {
 public:
  explicit PathFinder(const Analysis& analysis)
      : plane_(plane_of(analysis)), study_(plane_.model().study()), path_{&analysis} {
    require_direction(analysis);
    const doe::Response& response = *analysis.response;
    const Transform& transform = analysis.sample->transform;
    const doe::Settings average = plane_.model().average_run().settings;
    path_.ascends = response.target ? *response.target > transform.inverse(plane_.value_at(average))
                                    : response.goal == doe::Response::Goal::maximize;
    const double sign = path_.ascends == (transform.power() >= 0) ? 1 : -1;
    for (std::size_t f = 0; f < average.size(); ++f) {
      const auto gain_at = [&](double setting) {
        doe::Settings settings = average;
        settings[f] = setting;
        return sign * (plane_.value_at(settings) - plane_.value_at(average));
      };
      const Coding& coding = plane_.model().codings()[f];
      const bool is_held = plane_.model().by_level(f);
      centre_.push_back(is_held ? std::ranges::max(coding.levels, {}, gain_at) : coding.setting(0));
      slopes_.push_back(is_held ? 0 : gain_at(coding.to));
      if (std::isnan(slopes_.back())) slopes_.back() = 0;
      steepest_ = std::max(steepest_, std::abs(slopes_.back()));
    }
  }

  SteepestPath walk(int steps) && {
    if (steepest_ <= 1e-9 * std::sqrt(plane_.sample().total.mean())) {
      path_.notes.emplace_back("The plane is level, so there is no way to go.");
      steps = 0;
      steepest_ = 1;
    }
    for (int step = 0; step <= steps && take_step(step); ++step) continue;
    add_notes();
    return std::move(path_);
  }

 private:
  /// Returns whether the path goes on.
  bool take_step(int step) {
    PathStep next;
    for (std::size_t f = 0; f < centre_.size(); ++f) {
      const double setting = next.settings.emplace_back(setting_after(f, step));
      next.inside &= setting >= study_.factors[f].low() && setting <= study_.factors[f].high();
    }
    if (!study_.allows(next.settings)) {
      path_.notes.push_back(fmt::format("Step {} would break a constraint.", step));
      return false;
    }
    next.outcome = outcome_of(plane_, next.settings);
    const std::optional<double> target = path_.analysis->response->target;
    const bool has_arrived = target && (next.outcome.value >= *target) == path_.ascends;
    path_.steps.push_back(std::move(next));
    return !has_arrived;
  }

  /// A factor that is never negative, or never zero, stays so.
  double setting_after(std::size_t f, int step) {
    const doe::Factor& factor = study_.factors[f];
    if (plane_.model().by_level(f)) return centre_[f];
    double setting =
        plane_.model().codings()[f].setting(step * path_stride * slopes_[f] / steepest_);
    if (factor.integer) setting = std::round(setting);
    if (factor.low() < 0 || setting > 0) return setting;
    stopped_.insert(factor.name);
    return factor.low() == 0 || path_.steps.empty() ? factor.low() : path_.steps.back().settings[f];
  }

  void add_notes() {
    std::vector<std::string> bends;
    bool has_slope = false;
    for (const Effect& effect : path_.analysis->effects) {
      const auto slides = [&](const Part& part) { return !plane_.model().by_level(part.factor); };
      if (effect.term.kind != Term::Kind::curvature &&
          std::ranges::none_of(effect.term.parts, slides))
        continue;
      if (effect.term.is_main_effect()) {
        has_slope |= !(effect.p_value >= significance_level);
      } else if (effect.is_significant()) {
        bends.push_back(effect.name);
      }
    }
    std::vector<std::string>& notes = path_.notes;
    if (!has_slope) notes.emplace_back("No slope stands out, so this direction may be noise.");
    if (!bends.empty()) {
      notes.push_back(fmt::format("The surface is no plane ({:.200}), so the path may soon stray.",
                                  join(bends, ", ")));
    }
    for (const std::string& name : stopped_)
      notes.push_back(fmt::format("{} stops short of turning negative.", name));
    if (std::ranges::all_of(path_.steps, &PathStep::inside)) return;
    notes.emplace_back(
        "Beyond the ranges the predictions are only the plane's. Run the steps in turn, and centre "
        "a new study on the best.");
  }

  Fit plane_;
  const doe::Study& study_;
  SteepestPath path_;
  /// A factor that cannot slide is held at its best level.
  doe::Settings centre_;
  /// Towards the goal, for each coded unit.
  std::vector<double> slopes_;
  double steepest_ = 0;
  std::set<std::string> stopped_;
};

}  // namespace

std::vector<SteepestPath> steepest_paths(std::span<const Analysis> analyses, int steps) {
  std::vector<SteepestPath> paths;
  for (const Analysis& analysis : analyses) {
    if (analysis.fit) paths.push_back(PathFinder(analysis).walk(steps));
  }
  return paths;
}

}  // namespace tilewise::analysis
