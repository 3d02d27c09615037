// Fits the CUTLASS family's analytical model, and prints its costs as the lines of
// src/select/cutlass/costs.hpp. FOLDER holds candidates.csv, SET_problems.csv and SET_times.csv.gz.
//
//     cutlass_costs_bench fit FOLDER         on the training set; a fifth of it is reported apart
//     cutlass_costs_bench report FOLDER SET  the regret of the present costs on that set

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "gemm/cutlass/listing.hpp"
#include "gemm/tables.hpp"
#include "select/cutlass/model.hpp"

namespace tilewise::selection::cutlass {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

#define TILEWISE_CUTLASS_COST(name, value) {#name, &Costs::name},
constexpr NamedConstant<Costs> constants[] = {TILEWISE_CUTLASS_COSTS(TILEWISE_CUTLASS_COST)};
#undef TILEWISE_CUTLASS_COST
constexpr Eigen::Index constant_count = std::size(constants);

const DeviceDescription& h100() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

struct Run {
  Candidate candidate;
  Estimate estimate;
  double log_time = 0;
};

/// One problem's runs, fastest first.
struct Race {
  Problem problem;
  std::vector<Run> runs;

  ArrayXd measured() const {
    return ArrayXd::NullaryExpr(std::ssize(runs), [&](Eigen::Index i) { return runs[i].log_time; });
  }

  ArrayXd predicted(const Costs& costs) const {
    return ArrayXd::NullaryExpr(std::ssize(runs), [&](Eigen::Index i) {
      return std::log(predict(problem, runs[i].candidate, runs[i].estimate, h100(), costs).total());
    });
  }
};

std::vector<Race> read_races(const std::filesystem::path& folder, const std::string& set) {
  std::map<std::string, Candidate, std::less<>> candidates;
  for (const auto& listed : gemm::cutlass::read_candidates(folder / "candidates.csv")) {
    candidates[listed.name] = listed.candidate;
  }
  std::vector<Race> races;
  std::map<std::array<std::int64_t, 3>, std::size_t> by_size;
  for (const Problem& problem : gemm::problems_in(Table::read(folder / (set + "_problems.csv")))) {
    by_size[{problem.m, problem.n, problem.k}] = races.size();
    races.push_back({problem, {}});
  }
  const Table times = Table::read(folder / (set + "_times.csv.gz"));
  const std::array columns = {times.column("m"), times.column("n"), times.column("k"),
                              times.column("candidate"), times.column("time_us")};
  for (std::size_t row = 0; row < times.rows(); ++row) {
    Race& race = races[by_size.at({times.integer(row, columns[0]), times.integer(row, columns[1]),
                                   times.integer(row, columns[2])})];
    const Candidate& candidate = candidates.at(std::string(times.text(row, columns[3])));
    race.runs.push_back({candidate, estimate({race.problem}, candidate, h100()),
                         std::log(times.real(row, columns[4]))});
  }
  for (Race& race : races) std::ranges::sort(race.runs, {}, &Run::log_time);
  return races;
}

/// The runs that are or seem nearly the fastest, and a sample of the others.
Race contenders(const Race& race, const Costs& costs) {
  constexpr Eigen::Index leaders = 20;
  const ArrayXd predicted = race.predicted(costs);
  ArrayXd sorted = predicted;
  std::ranges::sort(sorted);
  const double cutoff = sorted[std::min(leaders, sorted.size() - 1)];
  Race kept{race.problem, {}};
  for (Eigen::Index i = 0; i < predicted.size(); ++i) {
    if (i < leaders || predicted[i] <= cutoff || i % 24 == 0) kept.runs.push_back(race.runs[i]);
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

Costs scaled(Costs costs, const VectorXd& log_factors) {
  for (Eigen::Index i = 0; i < constant_count; ++i) {
    costs.*constants[i].member *= std::exp(log_factors[i]);
  }
  return costs;
}

/// The Gauss–Newton step, halved until it helps.
Costs descend(const std::vector<Race>& races, const Costs& costs) {
  constexpr double delta = 1e-3;
  MatrixXd hessian = 5 * MatrixXd::Identity(constant_count, constant_count);
  VectorXd gradient = VectorXd::Zero(constant_count);
  double before = 0;
  for (const Race& race : races) {
    const ArrayXd here = race.predicted(costs);
    MatrixXd change(here.size(), constant_count);
    for (Eigen::Index i = 0; i < constant_count; ++i) {
      change.col(i) =
          (race.predicted(scaled(costs, delta * VectorXd::Unit(constant_count, i))) - here) / delta;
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
    const Costs trial = scaled(costs, step);
    double after = 0;
    for (const Race& race : races) after += Loss(race.measured(), race.predicted(trial)).value;
    if (after < before) return trial;
  }
  return costs;
}

void print_regret(std::string_view title, const std::vector<Race>& races, const Costs& costs) {
  const Eigen::Index count = std::ssize(races);
  ArrayXd regrets(count);
  ArrayXd errors(count);
  for (Eigen::Index i = 0; i < count; ++i) {
    const std::vector<Run>& runs = races[i].runs;
    Eigen::Index pick = 0;
    errors[i] = races[i].predicted(costs).minCoeff(&pick);
    errors[i] = 100 * std::abs(std::expm1(errors[i] - runs[pick].log_time));
    regrets[i] = 100 * std::expm1(runs[pick].log_time - runs.front().log_time);
  }
  std::ranges::sort(regrets);
  fmt::print(stderr,
             "{}, {} problems: regret {:.2f}%, median {:.2f}%, 95th percentile {:.1f}%; the pick's "
             "time is off by {:.1f}%\n",
             title, count, regrets.mean(), regrets[count / 2], regrets[count * 95 / 100],
             errors.mean());
}

void fit(const std::filesystem::path& folder) {
  std::array<std::vector<Race>, 2> parts;
  auto& [fitted, held_out] = parts;
  std::size_t index = 0;
  for (Race& race : read_races(folder, "train")) {
    (index++ % 5 == 0 ? held_out : fitted).push_back(std::move(race));
  }
  Costs costs;
  for (int round = 0; round < 14; ++round) {
    std::vector<Race> close;
    for (const Race& race : fitted) close.push_back(contenders(race, costs));
    costs = descend(close, costs);
  }
  print_regret("fitted", fitted, costs);
  print_regret("held out", held_out, costs);
  for (const auto& [name, member] : constants) {
    fmt::print("  X({}, {:.4g}) \\\n", name, costs.*member);
  }
}

}  // namespace
}  // namespace tilewise::selection::cutlass

int main(int argc, char** argv) try {
  namespace cutlass = tilewise::selection::cutlass;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "fit") {
    cutlass::fit(words[1]);
  } else if (words.size() == 3 && words[0] == "report") {
    cutlass::print_regret(words[2], cutlass::read_races(words[1], words[2]), {});
  } else {
    tilewise::reject("usage: cutlass_costs_bench fit FOLDER | report FOLDER SET");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
