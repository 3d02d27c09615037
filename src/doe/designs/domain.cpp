#include "doe/designs/domain.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

/// A gap is on target within this share of its spread.
constexpr double gap_precision = 1e-11;
/// A tolerance narrower than this share of the spread is an equality's allowance for rounding.
constexpr double thinnest_band = 0.02;
constexpr double sampling_budget = 2e9;

double width_of(const Factor& factor) { return factor.high() - factor.low(); }

void tidy_changes(const Study& study, const Settings& start, Settings& point) {
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (point[i] != start[i]) point[i] = tidied(study.factors[i], point[i], 10);
  }
}

}  // namespace

Domain::Domain(const Study& study, std::uint64_t seed) : study_(study), random_(seed) {
  for (const Constraint& constraint : study.constraints) {
    for (const Constraint::Comparison& comparison : constraint.comparisons())
      add_limit(constraint, comparison);
  }
  std::ranges::sort(solvable_);
  solvable_.erase(std::ranges::unique(solvable_).begin(), solvable_.end());
}

void Domain::add_limit(const Constraint& constraint, const Constraint::Comparison& comparison) {
  Limit limit{.comparison = &comparison, .low = comparison.low, .high = comparison.high};
  std::vector<std::size_t> continuous;
  limit.arguments.resize(constraint.names().size());
  for (const std::size_t slot : comparison.reads) {
    const std::string& name = constraint.names()[slot];
    for (const auto& [fixed, value] : study_.fixed_factors) {
      if (fixed == name) limit.arguments[slot] = Value::from_text(value);
    }
    const auto factor = std::ranges::find(study_.factors, name, &Factor::name);
    if (factor == study_.factors.end()) continue;
    limit.slots_and_factors.emplace_back(slot, factor - study_.factors.begin());
    if (factor->continuous()) continuous.push_back(factor - study_.factors.begin());
  }
  std::vector<double> gaps;
  for (int i = 0; i < 60 && !continuous.empty() && work() < sampling_budget / 10; ++i) {
    if (const double found = gap(limit, draw_within_bounds()); !std::isnan(found))
      gaps.push_back(found);
  }
  if (gaps.empty()) return;
  std::ranges::sort(gaps);  // a ratio's extremes say nothing of its usual size
  limit.spread = gaps[gaps.size() * 9 / 10] - gaps[gaps.size() / 10];
  if (!std::isnormal(limit.spread)) return;
  if (!limits_.empty() && closes_thin_band(limits_.back(), limit)) return;
  if (limit.high - limit.low < thinnest_band * limit.spread) {
    limit.low = limit.high = 0;
  } else if (comparison.strict) {
    const double margin = std::pow(10, std::floor(std::log10(limit.spread)) - 5);
    limit.low += margin;
    limit.high -= margin;
  }
  solvable_.insert(solvable_.end(), continuous.begin(), continuous.end());
  limits_.push_back(std::move(limit));
}

/// Makes an equality of `first`, if the two are the sides of a band such as 0.999 < a + b < 1.001.
bool Domain::closes_thin_band(Limit& first, Limit& second) {
  if (!std::isinf(first.high - first.low) || !std::isinf(second.high - second.low)) return false;
  const auto inward = [](const Limit& limit) { return std::isinf(limit.high) ? 1 : -1; };
  std::array<double, 4> widths{};
  for (double& width : widths) {
    const Settings point = draw_within_bounds();
    width = inward(first) * gap(first, point) + inward(second) * gap(second, point);
    const double share = width / first.spread;
    const bool is_steady = std::abs(width - widths[0]) < 1e-9 * first.spread;
    if (!is_steady || share < -gap_precision || share > thinnest_band) return false;
  }
  first.low = first.high = inward(first) * widths[0] / 2;
  return true;
}

double Domain::gap(Limit& limit, const Settings& point) {
  for (const auto& [slot, i] : limit.slots_and_factors) {
    const Factor& factor = study_.factors[i];
    limit.arguments[slot] =
        factor.continuous() && !factor.integer ? Value(point[i]) : factor.value(point[i]);
  }
  const double found = limit.comparison->gap_at(limit.arguments, steps_);
  steps_ += std::isnan(found) ? 200 : 5;  // an exception is dear
  return found;
}

bool Domain::allows(const Settings& point) {
  steps_ += 20 * (point.size() + study_.fixed_factors.size() + study_.constraints.size());
  return study_.allows(point);
}

Settings Domain::draw_within_bounds() {
  Settings point;
  for (const Factor& factor : study_.factors)
    point.push_back(stratified_setting(factor, random_.uniform()));
  steps_ += 10 * point.size();
  return point;
}

std::size_t Domain::equalities() const {
  return std::ranges::count_if(limits_, [](const Limit& limit) { return limit.low == limit.high; });
}

std::optional<double> Domain::constant_total() {
  if (solvable_.size() < std::max<std::size_t>(study_.factors.size(), 2)) return std::nullopt;
  for (Limit& limit : limits_) {
    if (limit.low != limit.high) continue;
    // The gap must be one linear function of the sum, wherever it is tried.
    std::vector<std::pair<double, double>> tried;
    while (tried.size() < 12) {
      const Settings point = draw_within_bounds();
      tried.emplace_back(std::reduce(point.begin(), point.end()), gap(limit, point) - limit.low);
    }
    const auto [least, most] = std::ranges::minmax(tried);
    const double slope = (most.second - least.second) / (most.first - least.first);
    const double total = least.first - least.second / slope;
    const auto is_on_line = [&](const auto& pair) {
      return std::abs(slope * (pair.first - total) - pair.second) < 1e-9 * limit.spread;
    };
    if (std::ranges::all_of(tried, is_on_line)) return rounded(total, 12);
  }
  return std::nullopt;
}

/// The changes that would bring the gaps to their targets if they were linear, in as few of the
/// first factors as can do that. Empty if all of them together cannot.
std::vector<std::pair<std::size_t, double>> Domain::newton_step(
    std::span<const Aim> aims, const Settings& point, std::span<const std::size_t> movable) {
  const auto misses_at = [&](const Settings& where) {
    Eigen::VectorXd misses(aims.size());
    for (Eigen::Index row = 0; const auto& [limit, target] : aims)
      misses[row++] = (gap(*limit, where) - target) / limit->spread;
    return misses;
  };
  const Eigen::VectorXd misses = misses_at(point);
  Eigen::MatrixXd slopes(aims.size(), 0);
  const auto least_squares = [&](const Eigen::VectorXd& wanted) -> Eigen::VectorXd {
    steps_ += 20 + slopes.size() * slopes.cols() / 20;
    return (slopes.transpose() * slopes).ldlt().solve(slopes.transpose() * wanted);
  };
  std::vector<std::pair<std::size_t, double>> changes;
  for (const std::size_t i : movable) {
    const Factor& factor = study_.factors[i];
    const double size = factor.integer ? 1 : 1e-4 * width_of(factor);
    const double nudge = point[i] + size > factor.high() ? -size : size;
    Settings nudged = point;
    nudged[i] += nudge;
    const Eigen::VectorXd slope = (misses_at(nudged) - misses) * (width_of(factor) / nudge);
    const double novelty =
        changes.empty() ? slope.norm() : (slope - slopes * least_squares(slope)).norm();
    if (!(novelty > 1e-6)) continue;
    slopes.conservativeResize(Eigen::NoChange, slopes.cols() + 1);
    slopes.rightCols(1) = slope;
    changes.emplace_back(i, width_of(factor));

    const Eigen::VectorXd shares = least_squares(-misses);
    if (!((slopes * shares + misses).norm() < 1e-6 * misses.norm() + gap_precision / 10)) continue;
    for (Eigen::Index column = 0; auto& change : changes) change.second *= shares[column++];
    return changes;
  }
  return {};
}

std::optional<Settings> Domain::repair(Settings point, std::vector<std::size_t> movable) {
  const Settings start = point;
  std::vector<Aim> aims;
  for (std::size_t rounds = 20 + 2 * movable.size(); rounds > 0; --rounds) {
    bool on_target = true;
    for (Limit& limit : limits_) {
      const double found = gap(limit, point);
      if (std::isnan(found)) return std::nullopt;
      const double target = std::clamp(found, limit.low, limit.high);
      const bool missed = std::abs(found - target) > gap_precision * limit.spread;
      on_target &= !missed;
      if ((missed || limit.low == limit.high) && std::ranges::count(aims, &limit, &Aim::limit) == 0)
        aims.push_back({&limit, target});
    }
    if (on_target) {
      tidy_changes(study_, start, point);
      return allows(point) ? std::optional(point) : std::nullopt;
    }
    const auto changes = newton_step(aims, point, movable);
    if (changes.empty()) break;
    for (const auto& [i, change] : changes) {
      const Factor& factor = study_.factors[i];
      const double wanted = point[i] + change;
      // A whole number goes past its target, and so into the allowed side.
      const double step = std::copysign(std::ceil(std::abs(change) - 1e-7), change);
      point[i] = std::clamp(factor.integer ? point[i] + step : wanted, factor.low(), factor.high());
      if (std::abs(point[i] - wanted) <= 1e-9 * width_of(factor)) continue;
      std::erase(movable, i);
      aims.clear();
    }
  }
  return std::nullopt;
}

std::optional<Settings> Domain::repair(Settings point) {
  std::vector<std::size_t> movable = solvable_;
  random_.shuffle(movable);
  return repair(std::move(point), std::move(movable));
}

/// A step of Metropolis' walk: one factor jumps, and one more for each equality makes up for it.
void Domain::wander(Settings& point) {
  const std::size_t i = random_.below(point.size());
  const Factor& factor = study_.factors[i];
  Settings trial = point;
  if (factor.continuous()) {
    const double reach = std::ldexp(width_of(factor), -static_cast<int>(random_.below(7)));
    const double wanted = point[i] + (2 * random_.uniform() - 1) * reach;
    trial[i] = tidied(factor, wanted, 6);
    if (std::abs(trial[i] - wanted) > (factor.integer ? 0.5 : 1e-6 * width_of(factor))) return;
  } else {
    trial[i] = stratified_setting(factor, random_.uniform());
  }
  std::vector<std::size_t> partners = solvable_;
  std::erase(partners, i);
  random_.shuffle(partners);
  partners.resize(std::min(partners.size(), equalities()));
  if (auto allowed = repair(std::move(trial), std::move(partners))) point = std::move(*allowed);
}

std::vector<Settings> Domain::sample(std::size_t count) {
  constexpr std::size_t points_per_walk = 100;
  constexpr std::size_t points_to_forget_the_start = 20;
  const std::size_t stride = 4 * study_.factors.size();
  const double deadline = work() + sampling_budget;
  std::vector<Settings> points;
  std::optional<Settings> walker;
  for (int misses = 0; points.size() < count && misses < 200'000 && work() < deadline;) {
    Settings point = draw_within_bounds();
    if (equalities() == 0 && allows(point)) {
      points.push_back(std::move(point));
      continue;
    }
    std::size_t steps = stride;
    if (!walker || points.size() % points_per_walk == 0) {
      walker = repair(std::move(point));
      steps *= points_to_forget_the_start;
    }
    if (!walker) {
      ++misses;
      continue;
    }
    while (steps-- > 0) wander(*walker);
    points.push_back(*walker);
  }
  return points;
}

}  // namespace tilewise::doe
