#pragma once

// Fits an analytical model's costs to timings.

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "device/costs.hpp"

namespace tilewise::fitting {

using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

template <typename Costs>
using Constants = std::span<const NamedConstant<Costs>>;

template <typename Costs>
struct Run {
  std::function<double(const Costs&)> predict_us;
  double measured_us = 0;
};

/// One problem's runs, fastest first. Its times are logarithms.
template <typename Costs>
struct Race {
  std::vector<Run<Costs>> runs;

  ArrayXd measured() const {
    return ArrayXd::NullaryExpr(std::ssize(runs),
                                [&](Eigen::Index i) { return std::log(runs[i].measured_us); });
  }
  ArrayXd predicted(const Costs& costs) const {
    return ArrayXd::NullaryExpr(
        std::ssize(runs), [&](Eigen::Index i) { return std::log(runs[i].predict_us(costs)); });
  }
};

/// The runs that are or seem nearly the fastest, and one in `sampling` of the others.
template <typename Costs>
Race<Costs> contenders(const Race<Costs>& race, const Costs& costs, int sampling) {
  constexpr Eigen::Index leaders = 20;
  const ArrayXd predicted = race.predicted(costs);
  ArrayXd sorted = predicted;
  std::ranges::sort(sorted);
  const double cutoff = sorted[std::min(leaders, sorted.size() - 1)];
  Race<Costs> kept;
  for (Eigen::Index i = 0; i < predicted.size(); ++i) {
    if (i < leaders || predicted[i] <= cutoff || i % sampling == 0)
      kept.runs.push_back(race.runs[i]);
  }
  return kept;
}

/// The cross-entropy between the odds of winning that measured and predicted times give, and a
/// robust error of the times themselves, which keeps the costs physical.
struct Loss {
  static constexpr double temperature = 0.04;
  static constexpr double error_scale = 0.05;
  static constexpr double error_weight = 0.5;

  static ArrayXd log_odds(const ArrayXd& log_times) {
    const ArrayXd lead = (log_times.minCoeff() - log_times) / temperature;
    return lead - std::log(lead.exp().sum());
  }

  Loss(const ArrayXd& measured, const ArrayXd& predicted) {
    const ArrayXd target = log_odds(measured).exp();
    const ArrayXd guess = log_odds(predicted);
    const ArrayXd error = (predicted - measured) / error_scale;
    const ArrayXd softened = (1 + error.square()).sqrt();
    const double weight = error_weight / static_cast<double>(error.size());
    value = weight * softened.sum() - (target * guess).sum();
    odds = guess.exp() / temperature;
    slope = target / temperature - odds + weight * error / softened / error_scale;
    curvature = odds / temperature + weight / softened / (error_scale * error_scale);
  }

  double value = 0;
  /// By the predictions. The Hessian is diag(curvature) − odds · oddsᵀ.
  ArrayXd slope;
  ArrayXd curvature;
  ArrayXd odds;
};

template <typename Costs>
Costs scaled(Costs costs, Constants<Costs> constants, const VectorXd& log_factors) {
  for (Eigen::Index i = 0; i < log_factors.size(); ++i) {
    costs.*constants[i].member *= std::exp(log_factors[i]);
  }
  return costs;
}

/// The Gauss–Newton step, halved until it helps.
template <typename Costs>
Costs descend(const std::vector<Race<Costs>>& races, Constants<Costs> constants,
              const Costs& costs) {
  const Eigen::Index constant_count = std::ssize(constants);
  constexpr double delta = 1e-3;
  MatrixXd hessian = 5 * MatrixXd::Identity(constant_count, constant_count);
  VectorXd gradient = VectorXd::Zero(constant_count);
  double before = 0;
  for (const Race<Costs>& race : races) {
    const ArrayXd here = race.predicted(costs);
    MatrixXd change(here.size(), constant_count);
    for (Eigen::Index i = 0; i < constant_count; ++i) {
      change.col(i) =
          (race.predicted(scaled(costs, constants, delta * VectorXd::Unit(constant_count, i))) -
           here) /
          delta;
    }
    const Loss loss(race.measured(), here);
    const VectorXd mean = change.transpose() * loss.odds.matrix();
    hessian += change.transpose() * (change.array().colwise() * loss.curvature).matrix() -
               mean * mean.transpose();
    gradient += change.transpose() * loss.slope.matrix();
    before += loss.value;
  }
  VectorXd step = hessian.ldlt().solve(-gradient).cwiseMax(-0.7).cwiseMin(0.7);
  for (int halvings = 0; halvings < 6; ++halvings, step /= 2) {
    const Costs trial = scaled(costs, constants, step);
    double after = 0;
    for (const Race<Costs>& race : races)
      after += Loss(race.measured(), race.predicted(trial)).value;
    if (after < before) return trial;
  }
  return costs;
}

template <typename Costs>
void print_regret(std::string_view title, const std::vector<Race<Costs>>& races,
                  const Costs& costs) {
  const Eigen::Index count = std::ssize(races);
  ArrayXd regrets(count);
  ArrayXd errors(count);
  for (Eigen::Index i = 0; i < count; ++i) {
    const ArrayXd measured = races[i].measured();
    Eigen::Index pick = 0;
    errors[i] = races[i].predicted(costs).minCoeff(&pick);
    errors[i] = 100 * std::abs(std::expm1(errors[i] - measured[pick]));
    regrets[i] = 100 * std::expm1(measured[pick] - measured[0]);
  }
  std::ranges::sort(regrets);
  fmt::print(stderr,
             "{}, {} problems: regret {:.2f}%, median {:.2f}%, 95th percentile {:.1f}%; the pick's "
             "time is off by {:.1f}%\n",
             title, count, regrets.mean(), regrets[count / 2], regrets[count * 95 / 100],
             errors.mean());
}

/// Prints the costs as the lines of their header. Every fifth race is left out, and reported apart.
template <typename Costs>
void fit(std::vector<Race<Costs>> races, Constants<Costs> constants, int sampling = 6) {
  std::array<std::vector<Race<Costs>>, 2> parts;
  auto& [fitted, held_out] = parts;
  std::size_t index = 0;
  for (Race<Costs>& race : races) (index++ % 5 == 0 ? held_out : fitted).push_back(std::move(race));
  Costs costs;
  for (int round = 0; round < 14; ++round) {
    std::vector<Race<Costs>> close;
    for (const Race<Costs>& race : fitted) close.push_back(contenders(race, costs, sampling));
    costs = descend(close, constants, costs);
  }
  print_regret("fitted", fitted, costs);
  print_regret("held out", held_out, costs);
  for (const auto& [name, member] : constants) {
    fmt::print("  X({}, {:.4g}) \\\n", name, costs.*member);
  }
}

}  // namespace tilewise::fitting
