// Fits the analytical model's costs to native timings, and prints them as the lines of
// src/device/costs.hpp. Every fifth problem is left out of the fit, and reported apart.
//
//     fit_costs DEVICE TIMINGS [DEVICE TIMINGS ...]
//
// TIMINGS is a store that `tilewise collect` wrote, or a table that was measured on DEVICE.

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "gemm/native/family.hpp"
#include "learn/timings.hpp"
#include "select/scoring.hpp"
#include "tilewise/error.hpp"

namespace tilewise {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// One problem's timings on one device.
struct Group {
  DeviceDescription device;
  gemm::Workload workload;
  std::vector<gemm::KernelTraits> kernels;
  std::vector<double> log_times;
};

Group group_of(const learn::TimedProblem& timed) {
  Group group{timed.device, timed.workload};
  for (const learn::Timing& timing : timed.timings) {
    group.kernels.push_back(gemm::native::traits_of(timed.workload, timing.config, timed.device));
    group.log_times.push_back(std::log(timing.microseconds));
  }
  // They come fastest first, which would break every tie in the model's favour.
  std::ranges::reverse(group.kernels);
  std::ranges::reverse(group.log_times);
  return group;
}

/// The other families' models were fitted with these, so they stay.
Costs with_shared_costs(Costs costs) {
  costs.l2_usable_share = Costs{}.l2_usable_share;
  costs.l2_overflow_range = Costs{}.l2_overflow_range;
  return costs;
}

/// The fit is over the logarithms of the costs' ratios to their present values.
Costs costs_at(const VectorXd& point) {
  Costs costs;
  for (Eigen::Index i = 0; i < point.size(); ++i)
    costs.*cost_fields()[i].member *= std::exp(point[i]);
  return with_shared_costs(costs);
}

VectorXd log_predictions(const Group& group, const Costs& costs) {
  DeviceDescription device = group.device;
  device.costs = costs;
  VectorXd logs(group.kernels.size());
  for (Eigen::Index i = 0; i < logs.size(); ++i) {
    const selection::Estimate estimate =
        selection::estimate(group.workload, group.kernels[i], device);
    logs[i] =
        std::log(selection::predict(group.workload, group.kernels[i], estimate, device).total());
  }
  return logs;
}

auto log_times(const Group& group) {
  return Eigen::Map<const VectorXd>(group.log_times.data(), std::ssize(group.log_times));
}

/// Only kernels that are, or seem, nearly the best decide a pick. Outliers count for less.
VectorXd weights_of(const Group& group, const VectorXd& predicted) {
  const auto measured = log_times(group);
  const Eigen::ArrayXd behind =
      (measured.array() - measured.minCoeff()).min(predicted.array() - predicted.minCoeff());
  const Eigen::ArrayXd nearness = 0.12 + (-behind / 0.06).exp();
  const Eigen::ArrayXd error = (predicted - measured).array();
  const Eigen::ArrayXd centred = error - (nearness * error).sum() / nearness.sum();
  return (nearness / nearness.sum() / (1 + (centred / 0.04).square()).sqrt()).matrix();
}

/// An error that all of a problem's kernels share changes no pick, so most of it is taken out.
VectorXd residuals(const Group& group, const VectorXd& weights, const Costs& costs) {
  constexpr double forgiven_share = 0.7;
  const VectorXd error = log_predictions(group, costs) - log_times(group);
  return (error.array() - forgiven_share * weights.dot(error) / weights.sum()) *
         weights.array().sqrt();
}

/// One step of Levenberg and Marquardt. A weak prior keeps costs that the data don't fix in place.
void improve(const std::vector<Group>& groups, VectorXd& point, double& damping) {
  constexpr double nudge = 1e-3;
  const double prior = 2e-7 * static_cast<double>(groups.size());
  const Costs costs = costs_at(point);
  MatrixXd normal = prior * MatrixXd::Identity(point.size(), point.size());
  VectorXd gradient = prior * point;
  double loss = prior * point.squaredNorm();
  std::vector<VectorXd> weights;
  for (const Group& group : groups) {
    weights.push_back(weights_of(group, log_predictions(group, costs)));
    const VectorXd base = residuals(group, weights.back(), costs);
    MatrixXd jacobian(base.size(), point.size());
    for (Eigen::Index i = 0; i < point.size(); ++i) {
      Costs nudged = costs;
      nudged.*cost_fields()[i].member *= std::exp(nudge);
      jacobian.col(i) =
          (residuals(group, weights.back(), with_shared_costs(nudged)) - base) / nudge;
    }
    normal += jacobian.transpose() * jacobian;
    gradient += jacobian.transpose() * base;
    loss += base.squaredNorm();
  }
  for (int attempt = 0; attempt < 8; ++attempt, damping *= 4) {
    const MatrixXd damped = normal + damping * MatrixXd::Identity(point.size(), point.size());
    const VectorXd trial = point - damped.ldlt().solve(gradient);
    double trial_loss = prior * trial.squaredNorm();
    for (std::size_t i = 0; i < groups.size(); ++i) {
      trial_loss += residuals(groups[i], weights[i], costs_at(trial)).squaredNorm();
    }
    if (trial_loss >= loss) continue;
    point = trial;
    damping /= 3;
    return;
  }
}

void report(const char* title, const std::vector<Group>& groups, const Costs& costs) {
  std::vector<double> regrets;
  double regret = 0;
  double error = 0;
  for (const Group& group : groups) {
    const VectorXd predicted = log_predictions(group, costs);
    Eigen::Index pick = 0;
    predicted.minCoeff(&pick);
    regrets.push_back(100 * std::expm1(group.log_times[pick] - log_times(group).minCoeff()));
    regret += regrets.back();
    error += 100 * std::abs(predicted[pick] - group.log_times[pick]);
  }
  if (groups.empty()) return;
  std::ranges::sort(regrets);
  const auto count = static_cast<double>(groups.size());
  fmt::print(
      stderr,
      "{}: {} problems, regret {:.2f}% (95th percentile {:.1f}%), pick's time off by {:.1f}%\n",
      title, count, regret / count, regrets[regrets.size() * 95 / 100], error / count);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 3 || argc % 2 == 0) throw InputError("usage: fit_costs DEVICE TIMINGS ...");
  std::vector<Group> fitted;
  std::vector<Group> held_out;
  for (int i = 1; i < argc; i += 2) {
    const learn::Timings timings =
        learn::read_timings({{argv[i + 1]}}, {find_device(argv[i]), learn::Family::native});
    for (const learn::TimedProblem& timed : timings.problems) {
      (timed.workload.hash() % 5 == 0 ? held_out : fitted).push_back(group_of(timed));
    }
  }

  VectorXd point = VectorXd::Zero(std::ssize(cost_fields()));
  double damping = 1e-2;
  constexpr int steps = 25;
  for (int step = 0; step < steps; ++step) improve(fitted, point, damping);
  const Costs costs = costs_at(point);
  report("fitted", fitted, costs);
  report("held out", held_out, costs);
  for (const auto& field : cost_fields())
    fmt::print("  X({}, {:.4g}) \\\n", field.name, costs.*field.member);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
