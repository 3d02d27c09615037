// Fits a family's analytical model to timings, and prints its costs as the lines of their header.
//
//     costs_bench [--noisy] PREFIX DEVICE TIMINGS...
//
// Only the costs whose names start with PREFIX are fitted, so "" fits them all. DEVICE is the GPU
// of the tables. A fifth of the problems is left out, and reported apart. --noisy is for timings of
// few launches and unlike kernels: it trusts them less, and pulls each cost towards 1.

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "base/error.hpp"
#include "learn/timings.hpp"

namespace tilewise {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

using Costs = std::vector<double>;
/// The places of those that are fitted.
using Constants = std::span<const std::size_t>;

struct Trust {
  /// Times within about this share of each other have like odds of winning.
  double temperature = 0.04;
  double error_weight = 0.5;
  /// On the square of each cost's logarithm.
  double pull = 0;
};

constexpr Trust noisy{.temperature = 0.1, .error_weight = 0.1, .pull = 6};

struct Run {
  std::function<double(ops::CostValues)> predict_us;
  double measured_us = 0;
};

/// One problem's runs, fastest first. Its times are logarithms.
struct Race {
  std::vector<Run> runs;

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
Race contenders(const Race& race, const Costs& costs, int sampling) {
  constexpr Eigen::Index leaders = 20;
  const ArrayXd predicted = race.predicted(costs);
  ArrayXd sorted = predicted;
  std::ranges::sort(sorted);
  const double cutoff = sorted[std::min(leaders, sorted.size() - 1)];
  Race kept;
  for (Eigen::Index i = 0; i < predicted.size(); ++i) {
    if (i < leaders || predicted[i] <= cutoff || i % sampling == 0)
      kept.runs.push_back(race.runs[i]);
  }
  return kept;
}

/// The cross-entropy between the odds of winning that measured and predicted times give, and a
/// robust error of the times themselves, which keeps the costs physical.
struct Loss {
  static constexpr double error_scale = 0.05;

  static ArrayXd log_odds(const ArrayXd& log_times, double temperature) {
    const ArrayXd lead = (log_times.minCoeff() - log_times) / temperature;
    return lead - std::log(lead.exp().sum());
  }

  Loss(const ArrayXd& measured, const ArrayXd& predicted, const Trust& trust) {
    const double temperature = trust.temperature;
    const ArrayXd target = log_odds(measured, temperature).exp();
    const ArrayXd guess = log_odds(predicted, temperature);
    const ArrayXd error = (predicted - measured) / error_scale;
    const ArrayXd softened = (1 + error.square()).sqrt();
    const double weight = trust.error_weight / static_cast<double>(error.size());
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

Costs scaled(Costs costs, Constants constants, const VectorXd& log_factors) {
  for (Eigen::Index i = 0; i < log_factors.size(); ++i) {
    costs[constants[i]] *= std::exp(log_factors[i]);
  }
  return costs;
}

/// The Gauss–Newton step, halved until it helps.
Costs descend(const std::vector<Race>& races, Constants constants, const Costs& costs,
              const Trust& trust) {
  const Eigen::Index constant_count = std::ssize(constants);
  constexpr double delta = 1e-3;
  VectorXd logs = VectorXd::Zero(constant_count);
  for (Eigen::Index i = 0; i < constant_count && trust.pull > 0; ++i)
    logs[i] = std::log(costs[constants[i]]);
  MatrixXd hessian = (5 + trust.pull) * MatrixXd::Identity(constant_count, constant_count);
  VectorXd gradient = trust.pull * logs;
  double before = trust.pull / 2 * logs.squaredNorm();
  for (const Race& race : races) {
    const ArrayXd here = race.predicted(costs);
    MatrixXd change(here.size(), constant_count);
    for (Eigen::Index i = 0; i < constant_count; ++i) {
      change.col(i) =
          (race.predicted(scaled(costs, constants, delta * VectorXd::Unit(constant_count, i))) -
           here) /
          delta;
    }
    const Loss loss(race.measured(), here, trust);
    const VectorXd mean = change.transpose() * loss.odds.matrix();
    hessian += change.transpose() * (change.array().colwise() * loss.curvature).matrix() -
               mean * mean.transpose();
    gradient += change.transpose() * loss.slope.matrix();
    before += loss.value;
  }
  VectorXd step = hessian.ldlt().solve(-gradient).cwiseMax(-0.7).cwiseMin(0.7);
  for (int halvings = 0; halvings < 6; ++halvings, step /= 2) {
    const Costs trial = scaled(costs, constants, step);
    double after = trust.pull / 2 * (logs + step).squaredNorm();
    for (const Race& race : races)
      after += Loss(race.measured(), race.predicted(trial), trust).value;
    if (after < before) return trial;
  }
  return costs;
}

void print_regret(std::string_view title, const std::vector<Race>& races, const Costs& costs) {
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

void fit(const learn::Timings& timings, std::string_view prefix, const Trust& trust) {
  std::vector<Race> fitted;
  std::vector<Race> held_out;
  for (const learn::TimedProblem& timed : timings.problems) {
    Race& race = ((fitted.size() + held_out.size()) % 5 == 0 ? held_out : fitted).emplace_back();
    for (const learn::Timing& timing : timed.timings) {
      const auto predict_us = [&timed, &timing](ops::CostValues costs) {
        return timed.family->predict(timed.task, timing.kernel, timed.device, costs).total();
      };
      race.runs.push_back({predict_us, timing.microseconds});
    }
  }
  const std::vector<ops::Cost>& named = timings.family().facts.costs;
  Costs costs;
  std::vector<std::size_t> constants;
  for (const auto& [name, value] : named) {
    if (name.starts_with(prefix)) constants.push_back(costs.size());
    costs.push_back(value);
  }
  if (constants.empty()) reject("no cost of the family starts with '{}'", prefix);
  if (fitted.empty()) reject("fitting needs timings of two problems or more");

  // Where problems have hundreds of kernels, fewer of the slow ones say as much.
  const int sampling = timings.count() > 400 * timings.problems.size() ? 24 : 6;
  for (int round = 0; round < 14; ++round) {
    std::vector<Race> close;
    for (const Race& race : fitted) close.push_back(contenders(race, costs, sampling));
    costs = descend(close, constants, costs, trust);
  }
  print_regret("fitted", fitted, costs);
  print_regret("held out", held_out, costs);
  for (const std::size_t i : constants) fmt::print("  X({}, {:.4g}) \\\n", named[i].name, costs[i]);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  using namespace tilewise;
  std::vector<std::string> words(argv + 1, argv + argc);
  const Trust trust = std::erase(words, "--noisy") > 0 ? noisy : Trust{};
  if (words.size() < 3) reject("usage: costs_bench [--noisy] PREFIX DEVICE TIMINGS...");
  fit(learn::read_timings(std::span(words).subspan(2), {.device = find_device(words[1])}), words[0],
      trust);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
