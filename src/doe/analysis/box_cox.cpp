#include "doe/analysis/box_cox.hpp"

#include <algorithm>
#include <cmath>

#include "base/ranges.hpp"
#include "doe/analysis/bisect.hpp"
#include "doe/analysis/distributions.hpp"
#include "doe/analysis/significance.hpp"
#include "space/random.hpp"

namespace tilewise::analysis {
namespace {

constexpr double widest_power = 2;
constexpr double power_step = 0.25;
constexpr int least_profile_df = 2;
/// These two keep it to a fraction of a second. Of more runs it takes a sample.
constexpr std::size_t most_profiled_runs = 2000;
constexpr std::size_t most_profiled_coefficients = 300;
/// Over a narrower range of values, every power is nearly a straight line.
constexpr double least_worthwhile_ratio = 1.5;

Model profiled_model(const Fit& fit) {
  std::vector<Term> terms = fit.model().terms();
  if (fit.subplot_error().df < enough_error_df)
    std::erase_if(terms, [](const Term& term) { return term.parts.size() > 1; });
  if (fit.is_split()) terms.push_back({Term::Kind::whole_plots});
  return {*fit.sample().data, fit.model().codings(), std::move(terms)};
}

/// The residual sum of squares of each power of the response. Dividing the values by their
/// geometric mean makes those sums comparable.
class PowerProfile {
 public:
  PowerProfile(const Sample& sample, const Model& model, const std::vector<std::size_t>& runs)
      : width_(model.width()),
        rows_(transformed(runs,
                          [&](std::size_t run) {
                            SparseRow row;
                            model.fill(sample.data->runs[run], row);
                            return row;
                          })),
        solution_(
            model.groups(), [&](std::size_t i, SparseRow& row) { row = rows_[i]; },
            std::vector<double>(runs.size(), 1), std::vector<Real>(runs.size())) {
    double mean = 0;
    for (const std::size_t run : runs) mean += logs_.emplace_back(std::log(sample.measured[run]));
    for (double& logarithm : logs_) logarithm -= mean / static_cast<double>(runs.size());
  }

  int df() const { return static_cast<int>(rows_.size()) - solution_.rank(); }

  double operator()(double power) const {
    SparseRow moments;
    for (std::size_t column = 0; column < width_; ++column) moments.push_back({column});
    Real squares = 0;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Real value = power == 0 ? logs_[i] : std::expm1(power * logs_[i]) / power;
      squares += value * value;
      for (const Entry& entry : rows_[i]) moments[entry.column].value += entry.value * value;
    }
    // An exact fit leaves only rounding, which may be negative.
    return static_cast<double>(std::max(squares - solution_.variance(moments), 1e-12 * squares));
  }

 private:
  std::size_t width_;
  std::vector<SparseRow> rows_;
  LeastSquares solution_;
  std::vector<double> logs_;
};

double best_power(const PowerProfile& profile) {
  std::vector<std::pair<double, double>> grid;
  for (int step = 0; step <= 2 * widest_power / power_step; ++step) {
    const double power = step * power_step - widest_power;
    grid.emplace_back(profile(power), power);
  }
  const double rough = std::ranges::min(grid).second;
  return bisect(std::max(rough - power_step, -widest_power),
                std::min(rough + power_step, widest_power),
                [&](double power) { return profile(power + 1e-5) < profile(power - 1e-5); });
}

Transform simplest_within(const BoxCox& estimate) {
  for (const double power : {1.0, 0.0, 0.5, -1.0, -0.5, 2.0, -2.0}) {
    if (power >= estimate.low - 1e-3 && power <= estimate.high + 1e-3)
      return Transform::of_power(power);
  }
  return Transform::of_power(std::round(100 * estimate.power) / 100);
}

}  // namespace

std::optional<BoxCox> box_cox_of(const Fit& fit) {
  const Sample& sample = fit.sample();
  const auto [least, most] = std::ranges::minmax(
      transformed(sample.runs, [&](std::size_t run) { return sample.measured[run]; }));
  if (least <= 0 || most / least > 1e50) return std::nullopt;
  const Model model = profiled_model(fit);
  if (model.width() > most_profiled_coefficients) return std::nullopt;
  std::vector<std::size_t> runs = sample.runs;
  Random(1).shuffle(runs);
  runs.resize(std::min(runs.size(), most_profiled_runs));
  const PowerProfile profile(sample, model, runs);
  if (profile.df() < least_profile_df) return std::nullopt;

  BoxCox estimate{.power = best_power(profile)};
  // Box, Hunter and Hunter's limit, which unlike the likelihood ratio's holds for few runs.
  const double t = t_quantile(1 - significance_level / 2, profile.df());
  const double limit = profile(estimate.power) * (1 + t * t / profile.df());
  const auto is_plausible = [&](double power) { return profile(power) <= limit; };
  estimate.low = bisect(estimate.power, -widest_power, is_plausible);
  estimate.high = bisect(estimate.power, widest_power, is_plausible);
  const Transform simplest = simplest_within(estimate);
  if (!is_plausible(sample.transform.power()) && simplest.power() != sample.transform.power() &&
      most >= least_worthwhile_ratio * least) {
    estimate.suggestion = simplest;
  }
  return estimate;
}

}  // namespace tilewise::analysis
