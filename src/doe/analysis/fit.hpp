#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "doe/analysis/model.hpp"
#include "doe/analysis/transform.hpp"

namespace tilewise::analysis {

/// One response's runs, gathered into cells of identical settings. A model is fitted to the cells'
/// means, so that its cost grows with the distinct runs only.
struct Sample {
  /// Throws InputError for a value that the transform cannot take.
  Sample(const Dataset& dataset, std::size_t response, Transform scale = {});

  /// The least that noise can be, given the digits to which the values were written.
  double least_variance() const { return std::max(last_digit * last_digit / 12, rounding); }

  const Dataset* data;
  Transform transform;
  /// For each of the dataset's runs: as measured, and as modelled.
  std::span<const double> measured;
  std::vector<double> values;
  /// The runs that have a value, and the cell of each.
  std::vector<std::size_t> runs;
  std::vector<std::size_t> cells;
  /// For each cell: one of its runs, how many it has, and their mean less the grand mean.
  std::vector<const doe::Run*> examples;
  std::vector<double> counts;
  std::vector<Real> means;

  Real mean = 0;
  SumOfSquares total;
  /// Within cells.
  SumOfSquares pure_error;
  /// A sum of squares that rounding alone could give.
  double rounding = 0;
  /// 0.01 if all values have two decimals at most, and 0 if they have many.
  double last_digit = 0;
};

struct Estimate {
  double value = unknown;
  double std_error = unknown;
  double df = 0;

  /// Half the width of the 95% confidence interval.
  double margin() const;
  double p_value() const;
};

struct Prediction {
  Estimate mean;
  /// Half the width of the interval in which 95% of single runs fall.
  double run_margin = unknown;
};

/// A model fitted to a sample, which must outlive it.
class Fit {
 public:
  Fit(const Sample& sample, Model model);

  const Sample& sample() const { return *sample_; }
  const Model& model() const { return model_; }
  const LeastSquares& solution() const { return solution_; }
  bool has(std::size_t term) const { return solution_.rank(term) > 0; }

  SumOfSquares residual() const { return residual_; }
  SumOfSquares lack_of_fit() const { return lack_of_fit_; }
  /// In a split-plot design, the residual's parts between and within whole plots.
  bool is_split() const { return sample_->examples.front()->whole_plot > 0; }
  SumOfSquares whole_plot_error() const { return whole_plot_error_; }
  SumOfSquares subplot_error() const { return subplot_error_; }
  /// What a term is tested against. It has no degrees of freedom where the fit is exact.
  SumOfSquares error_for(const Term& term) const;
  /// The sum of squared errors when each run is predicted from the others.
  double press() const;

  /// Of the sample's i-th run.
  double fitted(std::size_t i) const;
  double leverage(std::size_t i) const { return solution_.leverages()[sample_->cells[i]]; }

  /// A combination of coefficients, the intercept being column 0. Each extra is a share of
  /// that stratum's variance to add, as for a single run.
  Estimate estimate(const SparseRow& combination, double whole_plot_extra = 0,
                    double subplot_extra = 0) const;
  /// For an average block. `unknown` where the model has no answer.
  double value_at(const doe::Settings& settings) const;
  Prediction predict(const doe::Settings& settings) const;

 private:
  void split_error();
  double value_of(const SparseRow& combination) const;

  const Sample* sample_;
  Model model_;
  LeastSquares solution_;
  SumOfSquares residual_;
  SumOfSquares lack_of_fit_;
  SumOfSquares whole_plot_error_;
  SumOfSquares subplot_error_;
  double runs_per_plot_ = 1;
};

}  // namespace tilewise::analysis
