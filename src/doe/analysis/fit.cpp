#include "doe/analysis/fit.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "doe/analysis/distributions.hpp"
#include "space/random.hpp"

namespace tilewise::analysis {
namespace {

constexpr Real squared(Real x) { return x * x; }

/// The decimal that was written, rather than its nearest double: 196.3052 less 196.1240 would
/// otherwise keep only thirteen digits.
Real as_written(double value) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  Real wide = value;
  std::from_chars(text.data(), end, wide);
  return wide;
}

double last_digit_of(std::span<const double> values) {
  for (int decimals = 0; decimals <= 6; ++decimals) {
    const double scale = std::pow(10, decimals);
    const auto has_more = [&](double value) {
      return std::abs(value * scale - std::round(value * scale)) > 1e-12 * std::abs(value * scale);
    };
    if (std::ranges::none_of(values, has_more)) return 1 / scale;
  }
  return 0;
}

/// Hashes and compares runs by all that a model can see of them.
struct SameCell {
  std::size_t operator()(const doe::Run* run) const {
    std::uint64_t hash = Random::scramble(run->block) + run->whole_plot;
    for (const double setting : run->settings)  // adding zero makes -0 into 0
      hash = Random::scramble(hash ^ std::bit_cast<std::uint64_t>(setting + 0.0));
    return hash;
  }
  bool operator()(const doe::Run* a, const doe::Run* b) const {
    return a->settings == b->settings && a->block == b->block && a->whole_plot == b->whole_plot;
  }
};

LeastSquares least_squares_of(const Sample& sample, const Model& model) {
  return {model.groups(),
          [&](std::size_t cell, SparseRow& row) { model.fill(*sample.examples[cell], row); },
          sample.counts, sample.means};
}

SumOfSquares misfit_of(const Sample& sample, const LeastSquares& solution) {
  Real sum = 0;
  for (std::size_t cell = 0; cell < sample.means.size(); ++cell)
    sum += sample.counts[cell] * squared(sample.means[cell] - solution.fitted()[cell]);
  const int df = static_cast<int>(sample.means.size()) - solution.rank();
  return {df > 0 && sum > sample.rounding ? static_cast<double>(sum) : 0, df};
}

}  // namespace

Sample::Sample(const Dataset& dataset, std::size_t response, Transform scale)
    : data(&dataset), transform(scale), measured(dataset.values[response]) {
  for (std::size_t i = 0; i < measured.size(); ++i) {
    values.push_back(transform(measured[i]));
    if (std::isnan(measured[i])) continue;
    runs.push_back(i);
    if (std::isfinite(values.back())) continue;
    const std::string& name = dataset.study.responses[response].name;
    reject("{}: {} is {} in run {}, where {} has no value; model {} itself, or leave that run out",
           dataset.origin, name, measured[i], dataset.runs[i].number, transform.name(name), name);
  }
  last_digit = last_digit_of(values);
  if (runs.empty()) return;
  // Differences from one of the values are exact where the values share their leading digits.
  const Real origin = as_written(values[runs.front()]);
  std::vector<Real> offsets;
  for (const std::size_t run : runs) offsets.push_back(as_written(values[run]) - origin);
  const Real shift = std::reduce(offsets.begin(), offsets.end()) / static_cast<Real>(runs.size());
  mean = origin + shift;
  const auto deviation = [&](std::size_t i) { return offsets[i] - shift; };

  std::unordered_map<const doe::Run*, std::size_t, SameCell, SameCell> known(runs.size());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const auto [found, is_new] = known.try_emplace(&dataset.runs[runs[i]], examples.size());
    if (is_new) {
      examples.push_back(found->first);
      counts.push_back(0);
      means.push_back(0);
    }
    const std::size_t cell = cells.emplace_back(found->second);
    counts[cell] += 1;
    means[cell] += (deviation(i) - means[cell]) / counts[cell];
  }

  Real all = 0;
  Real within = 0;
  Real noise = 0;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    all += squared(deviation(i));
    within += squared(deviation(i) - means[cells[i]]);
    noise += squared(std::numeric_limits<double>::epsilon() * Real{values[runs[i]]});
  }
  total = {static_cast<double>(all), static_cast<int>(runs.size() - 1)};
  pure_error = {static_cast<double>(within), static_cast<int>(runs.size() - examples.size())};
  rounding = static_cast<double>(noise + 1e-24 * all);
}

double Estimate::margin() const { return std_error * t_quantile(0.975, df); }

double Estimate::p_value() const { return f_tail(std::pow(value / std_error, 2), 1, df); }

Fit::Fit(const Sample& sample, Model model)
    : sample_(&sample),
      model_(std::move(model)),
      solution_(least_squares_of(sample, model_)),
      lack_of_fit_(misfit_of(sample, solution_)) {
  residual_ = {lack_of_fit_.sum + sample.pure_error.sum, lack_of_fit_.df + sample.pure_error.df};
  subplot_error_ = residual_;
  if (is_split()) split_error();
}

void Fit::split_error() {
  std::vector<Term> terms = model_.terms();
  terms.push_back({Term::Kind::whole_plots});
  const Model with_plots(*sample_->data, model_.codings(), std::move(terms));
  const SumOfSquares within = misfit_of(*sample_, least_squares_of(*sample_, with_plots));
  whole_plot_error_ = {std::max(lack_of_fit_.sum - within.sum, 0.0), lack_of_fit_.df - within.df};
  subplot_error_ = {within.sum + sample_->pure_error.sum, within.df + sample_->pure_error.df};
  std::set<int> plots;
  for (const doe::Run* run : sample_->examples) plots.insert(run->whole_plot);
  runs_per_plot_ = static_cast<double>(sample_->runs.size()) / static_cast<double>(plots.size());
}

SumOfSquares Fit::error_for(const Term& term) const {
  const SumOfSquares error = model_.is_whole_plot(term) ? whole_plot_error_ : subplot_error_;
  return error.sum > sample_->rounding ? error : SumOfSquares{};
}

double Fit::fitted(std::size_t i) const {
  return static_cast<double>(sample_->mean + solution_.fitted()[sample_->cells[i]]);
}

double Fit::press() const {
  double sum = 0;
  for (std::size_t i = 0; i < sample_->runs.size(); ++i) {
    if (leverage(i) > 1 - 1e-8) return unknown;  // nothing else says anything about this run
    sum += std::pow((sample_->values[sample_->runs[i]] - fitted(i)) / (1 - leverage(i)), 2);
  }
  return sum;
}

double Fit::value_of(const SparseRow& combination) const {
  if (!solution_.is_estimable(combination)) return unknown;
  Real value = solution_.estimate(combination);
  for (const Entry& entry : combination)
    value += entry.column == 0 ? entry.value * sample_->mean : 0;
  return static_cast<double>(value);
}

Estimate Fit::estimate(const SparseRow& combination, double whole_plot_extra,
                       double subplot_extra) const {
  const double value = value_of(combination);
  if (std::isnan(value)) return {};
  SparseRow between;
  SparseRow within;
  for (const Entry& entry : combination) {
    const bool is_between =
        is_split() && model_.is_whole_plot(model_.terms()[model_.term_of(entry.column)]);
    (is_between ? between : within).push_back(entry);
  }
  // Each stratum adds its own variance, and Satterthwaite's formula gives their joint df.
  double variance = 0;
  double spread = 0;
  const auto add = [&](const SparseRow& part, double extra, const SumOfSquares& error) {
    const double weight = static_cast<double>(solution_.variance(part)) + extra;
    if (weight == 0) return;
    const double share = error.sum > sample_->rounding ? weight * error.mean() : unknown;
    variance += share;
    spread += share * share / error.df;
  };
  add(between, whole_plot_extra, whole_plot_error_);
  add(within, subplot_extra, subplot_error_);
  return {value, std::sqrt(variance), variance * variance / spread};
}

double Fit::value_at(const doe::Settings& settings) const {
  SparseRow row;
  row.reserve(model_.terms().size());
  return model_.fill({.settings = settings, .block = 0}, row) ? value_of(row) : unknown;
}

Prediction Fit::predict(const doe::Settings& settings) const {
  SparseRow row;
  if (!model_.fill({.settings = settings, .block = 0}, row)) return {};
  const double plot_share = is_split() ? 1 / runs_per_plot_ : 0;
  return {estimate(row), estimate(row, plot_share, 1 - plot_share).margin()};
}

}  // namespace tilewise::analysis
