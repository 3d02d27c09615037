#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "doe/designs/layout.hpp"
#include "doe/designs/polynomial.hpp"
#include "space/random.hpp"

namespace tilewise::doe {
namespace {

constexpr std::size_t most_coefficients = 200;
/// Roughly how many multiplications may pass before the last start. A start may take 20 times more.
constexpr double exchange_budget = 3e8;

/// The richest model that leaves a run over, to estimate error with.
ModelOrder affordable_model(const Study& study, std::size_t runs) {
  ModelOrder best = ModelOrder::linear;
  for (const ModelOrder order : {ModelOrder::interactions, ModelOrder::quadratic}) {
    const std::size_t width = Polynomial(study, order).width();
    if (width < std::min(runs, most_coefficients) && width > Polynomial(study, best).width())
      best = order;
  }
  return best;
}

std::vector<double> candidate_settings(const Study& study, const Factor& factor, ModelOrder model) {
  std::vector<double> settings = declared_settings(factor);
  if (!factor.continuous()) return settings;
  // A constraint cuts corners off, and the best points then lie along the cut.
  const int steps = !study.constraints.empty() ? 20 : model == ModelOrder::quadratic ? 2 : 1;
  for (int i = 1; i < steps; ++i) settings.push_back(setting_at(factor, 2.0 * i / steps - 1));
  std::ranges::sort(settings);
  settings.erase(std::ranges::unique(settings).begin(), settings.end());
  return settings;
}

/// Coordinate exchange: changes one setting, or one whole run, whenever that raises det(X'X).
class ExchangeSearch {
 public:
  ExchangeSearch(const Study& study, ModelOrder order, std::uint64_t seed)
      : study_(study), model_(study, order), random_(seed) {
    for (const Factor& factor : study.factors) {
      candidates_.push_back(candidate_settings(study, factor, order));
    }
    for (int tries = 0; tries < 200'000 && pool_.size() < pool_size; ++tries) {
      Settings point;
      for (const std::vector<double>& settings : candidates_)
        point.push_back(random_.pick(settings));
      if (study.allows(point)) pool_.push_back(std::move(point));
    }
    if (pool_.empty()) unsuitable(study, "found no run that meets the constraints");
  }

  std::vector<Settings> best_design(std::size_t runs) {
    std::vector<Settings> best;
    double best_score = -HUGE_VAL;
    for (int start = 0; start < most_starts && work_ < exchange_budget; ++start) {
      points_.clear();
      while (points_.size() < runs) points_.push_back(random_.pick(pool_));
      refresh();
      for (bool changed = true; changed; refresh()) {
        changed = false;
        for (Settings& point : points_) changed |= work_ < 20 * exchange_budget && improve(point);
      }
      if (log_determinant_ < best_score + least_gain) continue;
      best_score = log_determinant_;
      best = points_;
    }
    std::ranges::sort(best);
    return best;
  }

 private:
  static constexpr std::size_t pool_size = 1000;
  static constexpr int most_starts = 200;
  static constexpr int pool_trials = 16;
  /// Keeps X'X invertible while the runs cannot yet estimate everything.
  static constexpr double ridge = 1e-4;
  static constexpr double least_gain = 1e-6;

  Eigen::VectorXd row_of(const Settings& point) {
    Eigen::VectorXd row(model_.width());
    model_.fill_row(point, std::span(row.data(), model_.width()));
    work_ += static_cast<double>(row.size() * row.size()) + 200;
    return row;
  }

  /// Adds a run to X, or with a `sign` of −1 takes one away, by Sherman and Morrison's formula.
  void update(const Eigen::VectorXd& row, double sign) {
    const Eigen::VectorXd image = inverse_ * row;
    const double ratio = 1 + sign * row.dot(image);
    inverse_.noalias() -= (sign / ratio * image) * image.transpose();
    log_determinant_ += std::log(ratio);
  }

  /// Starts again from the runs, which sheds the rounding errors of the updates.
  void refresh() {
    const auto width = static_cast<Eigen::Index>(model_.width());
    inverse_ = Eigen::MatrixXd::Identity(width, width) / ridge;
    log_determinant_ = 0;
    for (const Settings& point : points_) update(row_of(point), 1);
  }

  /// With a run taken out, the best one to put in is the one that is predicted worst.
  bool improve(Settings& point) {
    update(row_of(point), -1);
    const auto gain = [&](const Settings& trial) {
      const Eigen::VectorXd row = row_of(trial);
      return 1 + row.dot(inverse_ * row);
    };
    const double before = gain(point);
    double best = before;
    const auto consider = [&](const Settings& trial) {
      const double offered = trial == point ? 0 : gain(trial);
      if (offered < best * (1 + least_gain) || !study_.allows(trial)) return;
      best = offered;
      point = trial;
    };
    // Constraints can make islands that no change of one setting leaves.
    for (int i = 0; i < pool_trials; ++i) consider(random_.pick(pool_));
    for (std::size_t i = 0; i < point.size(); ++i) {
      Settings trial = point;
      for (const double setting : candidates_[i]) {
        trial[i] = setting;
        consider(trial);
      }
    }
    update(row_of(point), 1);
    return best > before;
  }

  const Study& study_;
  Polynomial model_;
  Random random_;
  std::vector<std::vector<double>> candidates_;
  /// Random runs that meet the constraints.
  std::vector<Settings> pool_;
  std::vector<Settings> points_;
  Eigen::MatrixXd inverse_;
  double log_determinant_ = 0;
  double work_ = 0;
};

}  // namespace

Layout d_optimal(const Study& study, std::uint64_t seed) {
  std::size_t runs = sample_count(study);
  const ModelOrder order = study.design.model.value_or(affordable_model(study, runs));
  const std::string_view name = model_order_names.at(static_cast<std::size_t>(order));
  const std::size_t coefficients = Polynomial(study, order).width();
  if (coefficients > most_coefficients) {
    unsuitable(study, "the {} model has {} coefficients, and the limit is {}", name, coefficients,
               most_coefficients);
  }
  if (!study.design.samples) runs = std::max(runs, coefficients + 1);
  if (runs < coefficients) {
    unsuitable(
        study,
        "lhs_samples is {0}, and the {1} model has {2} coefficients; allow at least {2} runs", runs,
        name, coefficients);
  }
  return {fmt::format("D-optimal for the {} model", name),
          ExchangeSearch(study, order, seed).best_design(runs)};
}

}  // namespace tilewise::doe
