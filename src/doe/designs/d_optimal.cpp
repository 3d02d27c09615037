#include "doe/designs/d_optimal.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "doe/designs/domain.hpp"
#include "doe/designs/layout.hpp"
#include "doe/designs/orthonormal.hpp"

namespace tilewise::doe {
namespace {

/// Roughly how many multiplications may pass before the last start. A start may take 20 times more.
constexpr double exchange_budget = 3e8;
constexpr std::size_t most_candidates = 1500;

/// A model's columns. Constraints can make some depend on the others, or nearly so. Given points
/// from all over the domain, it keeps the independent ones, and makes them orthonormal there.
class Regressors {
 public:
  Regressors(Polynomial model, std::span<const Settings> spread) : model_(std::move(model)) {
    if (spread.size() < model_.width() || model_.width() > most_optimal_coefficients) return;
    const auto columns = static_cast<Eigen::Index>(model_.width());
    const Eigen::Index rows = std::ssize(spread);
    Eigen::MatrixXd matrix(rows + columns, columns);
    for (Eigen::Index i = 0; i < rows; ++i) matrix.row(i) = row(spread[i]);
    matrix.bottomRows(columns) = Eigen::MatrixXd::Identity(columns, columns) * std::sqrt(rows);
    const std::vector<bool> independent = orthonormalize(matrix, rows);
    basis_.resize(std::count(independent.begin(), independent.end(), true), columns);
    for (Eigen::Index j = 0, kept = 0; j < columns; ++j) {
      if (independent[j]) basis_.row(kept++) = matrix.col(j).tail(columns);
    }
  }

  std::size_t width() const { return basis_.size() > 0 ? basis_.rows() : model_.width(); }

  Eigen::VectorXd row(const Settings& point) const {
    Eigen::VectorXd plain(model_.width());
    model_.fill_row(point, std::span(plain.data(), model_.width()));
    return basis_.size() > 0 ? basis_ * plain : plain;
  }

 private:
  Polynomial model_;
  Eigen::MatrixXd basis_;
};

/// Whether the parts keep to a total that no constraint states, so that only whole blends may be
/// exchanged.
bool is_simplex(const Study& study) { return study.is_mixture() && !study.constrained_total; }

std::vector<Settings> spread_over(const Study& study, Domain& domain, std::uint64_t seed) {
  Random random(seed);
  if (is_simplex(study)) return drawn_blends(study, most_candidates, random);
  return domain.sample(domain.solvable().empty() ? 0 : 1000);
}

void check_width(const Study& study, const Regressors& model, ModelOrder order) {
  if (model.width() <= most_optimal_coefficients) return;
  unsuitable(study, "the {} model has {} coefficients, and the limit is {}",
             model_order_names.at(static_cast<std::size_t>(order)), model.width(),
             most_optimal_coefficients);
}

/// X'X of the earlier runs. A block that gets no more runs counts only by its runs' differences
/// from their mean, which leaves the constant to stand for the block that does.
Eigen::MatrixXd information_of(const Regressors& model, const EarlierRuns& earlier) {
  const auto width = static_cast<Eigen::Index>(model.width());
  Eigen::MatrixXd information = Eigen::MatrixXd::Zero(width, width);
  std::map<int, std::pair<Eigen::VectorXd, double>> closed_blocks;
  for (const Run& run : earlier.runs) {
    const Eigen::VectorXd row = model.row(run.settings);
    information.noalias() += row * row.transpose();
    if (!earlier.new_block && run.block == earlier.runs.back().block) continue;
    auto& [sum, count] =
        closed_blocks.try_emplace(run.block, Eigen::VectorXd::Zero(width), 0).first->second;
    sum += row;
    ++count;
  }
  for (const auto& [block, totals] : closed_blocks)
    information.noalias() -= totals.first / totals.second * totals.first.transpose();
  return information;
}

/// The richest model that leaves a run over, to estimate error with.
ModelOrder affordable_model(const Study& study, std::size_t runs,
                            std::span<const Settings> spread) {
  ModelOrder best = ModelOrder::linear;
  for (const ModelOrder order : {ModelOrder::interactions, ModelOrder::quadratic}) {
    const std::size_t width = Regressors({study, order}, spread).width();
    if (width < std::min(runs, most_optimal_coefficients) &&
        width > Regressors({study, best}, spread).width())
      best = order;
  }
  return best;
}

/// The runs that a search may try: a pool from all over the domain, and each one's neighbours.
class Candidates {
 public:
  Candidates(const Study& study, Domain& domain, ModelOrder order, Random& random)
      : study_(study), domain_(domain), order_(order), random_(random) {
    for (const Factor& factor : study.factors) grids_.push_back(grid_of(factor));
  }

  /// Corners of the domain, the middles of edges from them, and some of `spread`.
  std::vector<Settings> pool(std::span<const Settings> spread) {
    if (is_simplex(study_)) return {spread.begin(), spread.end()};
    const auto few = spread.first(std::min(spread.size(), most_candidates / 5));
    std::set<Settings> found(few.begin(), few.end());
    const bool solves = !domain_.solvable().empty();
    const double deadline = domain_.work() + exchange_budget;
    for (int tries = 0, accepted = 0; tries < 200'000 && accepted < 3000; ++tries) {
      if (found.size() >= most_candidates || (accepted > 0 && domain_.work() > deadline)) break;
      Settings point;
      for (const std::vector<double>& grid : grids_) point.push_back(random_.pick(grid));
      for (const std::size_t i : domain_.solvable())
        point[i] = random_.chance(0.5) ? grids_[i].front() : grids_[i].back();
      const std::optional<Settings> corner = domain_.repair(std::move(point));
      if (!corner && domain_.work() > deadline + 5 * exchange_budget) break;
      if (!corner) continue;
      ++accepted;
      found.insert(*corner);
      if (!solves || order_ == ModelOrder::linear) continue;
      const std::size_t partner = random_.pick(domain_.solvable());
      for (Settings& other : line(*corner, random_.pick(domain_.solvable()), partner, 2))
        found.insert(std::move(other));
    }
    return {found.begin(), found.end()};
  }

  /// Runs that differ from `point` in factor `i`, and in whatever has to make up for that. They
  /// may break a constraint that the domain cannot solve for.
  std::vector<Settings> neighbours(const Settings& point, std::size_t i) {
    std::vector<Settings> found;
    for (const double setting : grids_[i]) found.emplace_back(point)[i] = setting;
    if (std::ranges::count(domain_.solvable(), i) == 0) return found;
    for (const std::size_t partner : domain_.solvable()) {
      if (partner < i) continue;
      // Twelfths include the halves and thirds where curved models want their runs.
      for (Settings& other : line(point, i, partner, order_ == ModelOrder::linear ? 1 : 12))
        found.push_back(std::move(other));
    }
    return found;
  }

 private:
  std::vector<double> grid_of(const Factor& factor) const {
    std::vector<double> settings = declared_settings(factor);
    if (!factor.continuous()) return settings;
    // A constraint cuts corners off, and the best points then lie along the cut.
    const int steps = !study_.constraints.empty() ? 20 : order_ == ModelOrder::quadratic ? 2 : 1;
    for (int i = 1; i < steps; ++i) settings.push_back(setting_at(factor, 2.0 * i / steps - 1));
    std::ranges::sort(settings);
    settings.erase(std::ranges::unique(settings).begin(), settings.end());
    return settings;
  }

  /// Points in equal steps from one side of the domain to the other, as factor `i` changes and
  /// `partner` makes up for it.
  std::vector<Settings> line(const Settings& point, std::size_t i, std::size_t partner, int steps) {
    std::vector<std::size_t> movable{partner};
    while (movable.size() < domain_.equalities())
      movable.push_back(random_.pick(domain_.solvable()));
    movable.push_back(i);
    std::vector<Settings> points;
    const auto try_setting = [&](double setting) {
      Settings trial = point;
      trial[i] = setting;
      if (auto allowed = domain_.repair(std::move(trial), movable)) points.push_back(*allowed);
    };
    const Factor& factor = study_.factors[i];
    try_setting(factor.low());
    try_setting(factor.high());
    if (points.size() < 2 || points[0] == points[1]) return points;
    for (int step = 1; step < steps; ++step)
      try_setting(tidied(factor, std::lerp(points[0][i], points[1][i], 1.0 * step / steps), 6));
    return points;
  }

  const Study& study_;
  Domain& domain_;
  ModelOrder order_;
  Random& random_;
  std::vector<std::vector<double>> grids_;
};

/// Exchanges a run for one from the pool, or for a neighbour, whenever that raises det(X'X).
class ExchangeSearch {
 public:
  ExchangeSearch(const Study& study, Domain& domain, const Polynomial& model,
                 std::span<const Settings> spread, std::uint64_t seed,
                 const EarlierRuns& earlier = {})
      : study_(study),
        domain_(domain),
        model_(model, spread),
        random_(seed),
        candidates_(study, domain, model.order(), random_),
        pool_(candidates_.pool(spread)),
        pool_rows_(pool_.size(), model_.width()),
        work_(-domain.work() / 10) {
    if (pool_.empty()) unsuitable(study, "found no run that meets the constraints");
    for (Eigen::Index i = 0; i < pool_rows_.rows(); ++i) pool_rows_.row(i) = model_.row(pool_[i]);
    const Eigen::MatrixXd identity = Eigen::MatrixXd::Identity(model_.width(), model_.width());
    earlier_inverse_ = (information_of(model_, earlier) + ridge * identity).ldlt().solve(identity);
  }

  std::vector<Settings> best_design(std::size_t runs) {
    std::vector<Settings> best;
    double best_score = -HUGE_VAL;
    double best_from_pool = -HUGE_VAL;
    for (int start = 0; start < most_starts && (start == 0 || work() < exchange_budget); ++start) {
      points_.clear();
      while (points_.size() < runs) points_.push_back(random_.pick(pool_));
      // Solving for neighbours is dear, so it is kept for the designs that the pool shows best.
      if (!domain_.solvable().empty()) {
        converge(&ExchangeSearch::best_of_pool);
        if (log_determinant_ < best_from_pool + least_gain) continue;
        best_from_pool = log_determinant_;
      }
      converge(is_simplex(study_) ? &ExchangeSearch::best_of_pool
                                  : &ExchangeSearch::best_neighbour);
      if (log_determinant_ < best_score + least_gain) continue;
      best_score = log_determinant_;
      best = points_;
    }
    std::ranges::sort(best);
    return best;
  }

 private:
  static constexpr int most_starts = 200;
  static constexpr int pool_trials = 16;
  /// Keeps X'X invertible while the runs cannot yet estimate everything.
  static constexpr double ridge = 1e-4;
  static constexpr double least_gain = 1e-6;

  double work() const { return work_ + domain_.work() / 10; }

  Eigen::VectorXd row_of(const Settings& point) {
    work_ += static_cast<double>(model_.width() * model_.width()) + 200;
    return model_.row(point);
  }

  /// Adds a run to X, or with a `sign` of −1 takes one away, by Sherman and Morrison's formula.
  void update(const Settings& point, double sign) {
    const Eigen::VectorXd row = row_of(point);
    const Eigen::VectorXd image = inverse_ * row;
    const double ratio = 1 + sign * row.dot(image);
    inverse_.noalias() -= (sign / ratio * image) * image.transpose();
    log_determinant_ += std::log(ratio);
    if (pool_gains_.size() == 0) return;
    pool_gains_ -= sign / ratio * (pool_rows_ * image).cwiseAbs2();
    work_ += static_cast<double>(pool_rows_.size()) / 4;
  }

  /// Starts again from the runs, which sheds the rounding errors of the updates.
  void refresh() {
    inverse_ = earlier_inverse_;
    log_determinant_ = 0;
    pool_gains_.resize(0);
    for (const Settings& point : points_) update(point, 1);
  }

  /// With a run taken out, the best one to put in is the one that is predicted worst.
  void converge(Settings (ExchangeSearch::*replacement)(const Settings&)) {
    refresh();
    for (double before = -HUGE_VAL; log_determinant_ > before + 100 * least_gain; refresh()) {
      before = log_determinant_;
      for (Settings& point : points_) {
        if (work() > 20 * exchange_budget) return;
        update(point, -1);
        point = (this->*replacement)(point);
        update(point, 1);
      }
    }
  }

  /// The factor by which adding the run would raise the determinant.
  double gain(const Settings& point) {
    const Eigen::VectorXd row = row_of(point);
    return 1 + row.dot(inverse_ * row);
  }

  Settings best_of_pool(const Settings& point) {
    if (pool_gains_.size() == 0) {
      pool_gains_ = 1 + (pool_rows_ * inverse_).cwiseProduct(pool_rows_).rowwise().sum().array();
      work_ += static_cast<double>(pool_rows_.size() * pool_rows_.cols()) / 4;
    }
    Eigen::Index best = 0;
    return pool_gains_.maxCoeff(&best) > gain(point) * (1 + least_gain) ? pool_[best] : point;
  }

  Settings best_neighbour(const Settings& start) {
    Settings point = start;
    double best = gain(point);
    const auto consider = [&](const Settings& trial) {
      const double offered = trial == point ? 0 : gain(trial);
      if (offered < best * (1 + least_gain) || !study_.allows(trial)) return;
      best = offered;
      point = trial;
    };
    // Constraints can make islands that no change of one setting leaves.
    for (int i = 0; i < pool_trials; ++i) consider(random_.pick(pool_));
    for (std::size_t i = 0; i < point.size(); ++i) {
      for (const Settings& trial : candidates_.neighbours(point, i)) consider(trial);
    }
    return point;
  }

  const Study& study_;
  Domain& domain_;
  Regressors model_;
  Random random_;
  Candidates candidates_;
  std::vector<Settings> pool_;
  Eigen::MatrixXd pool_rows_;
  /// Each one's `gain`, kept up once it is asked for.
  Eigen::VectorXd pool_gains_;
  std::vector<Settings> points_;
  Eigen::MatrixXd earlier_inverse_;
  Eigen::MatrixXd inverse_;
  double log_determinant_ = 0;
  double work_;
};

}  // namespace

Layout d_optimal(const Study& study, std::uint64_t seed) {
  std::size_t runs = sample_count(study);
  Domain domain(study, seed);
  const std::vector<Settings> spread = spread_over(study, domain, seed);
  const ModelOrder order = study.design.model.value_or(affordable_model(study, runs, spread));
  const std::string_view name = model_order_names.at(static_cast<std::size_t>(order));
  const Regressors regressors({study, order}, spread);
  check_width(study, regressors, order);
  const std::size_t coefficients = regressors.width();
  if (!study.design.samples) runs = std::max(runs, coefficients + 1);
  if (runs < coefficients) {
    unsuitable(
        study,
        "lhs_samples is {0}, and the {1} model has {2} coefficients; allow at least {2} runs", runs,
        name, coefficients);
  }
  return {fmt::format("D-optimal for the {} model", name),
          ExchangeSearch(study, domain, {study, order}, spread, seed).best_design(runs)};
}

std::size_t runs_lacking(const Study& study, const Polynomial& model, const EarlierRuns& earlier) {
  Domain domain(study, 0);
  const Regressors regressors(model, spread_over(study, domain, 0));
  check_width(study, regressors, model.order());
  Eigen::MatrixXd information = information_of(regressors, earlier);
  const std::vector<bool> independent = orthonormalize(information, information.rows());
  return std::count(independent.begin(), independent.end(), false);
}

std::vector<Settings> d_optimal_additions(const Study& study, const Polynomial& model,
                                          const EarlierRuns& earlier, std::size_t count,
                                          std::uint64_t seed) {
  Domain domain(study, seed);
  const std::vector<Settings> spread = spread_over(study, domain, seed);
  check_width(study, {model, spread}, model.order());
  return ExchangeSearch(study, domain, model, spread, seed, earlier).best_design(count);
}

}  // namespace tilewise::doe
