#include "doe/analysis/power.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/analysis/bisect.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

void check_question(const PowerQuestion& question) {
  const auto& [sigma, plot_sigma, delta, alpha, target] = question;
  if (!(sigma > 0)) reject("--sigma: expected a positive number, got {}", sigma);
  if (!(plot_sigma >= 0)) reject("--plot-sigma: expected 0 or more, got {}", plot_sigma);
  if (!(delta > 0)) reject("--delta: expected a positive number, got {}", delta);
  if (!(alpha >= 1e-12) || alpha >= 1)
    reject("--alpha: expected a chance between 0 and 1, such as 0.05, got {}", alpha);
  if (!(target > alpha) || target >= 1)
    reject("--power: expected a chance between --alpha and 1, such as 0.8, got {}", target);
}

/// The two levels of a factor that have the fewest runs.
std::pair<std::size_t, std::size_t> rarest_levels(const Fit& fit, std::size_t factor) {
  const Coding& coding = fit.model().codings()[factor];
  std::vector<int> counts(coding.levels.size() + 1);
  for (const doe::Run& run : fit.sample().data->runs) ++counts[coding.level(run.settings[factor])];
  std::vector<std::size_t> levels = indices(coding.levels.size());
  std::ranges::stable_sort(levels, {}, [&](std::size_t level) { return counts[level]; });
  return std::minmax(levels[0], levels[1]);
}

/// Coefficients that give a term an effect of 1. With many levels it is the hardest such effect to
/// find: the two rarest differ by that much, and the others lie midway.
SparseRow unit_effect(const Fit& fit, std::size_t t) {
  const Model& model = fit.model();
  const Term& term = model.terms()[t];
  const std::size_t first = model.groups()[t].first;
  if (term.kind != Term::Kind::product) return {{first, 1}};
  if (model.study().is_mixture()) return {{first, std::pow(term.parts.size(), term.degree())}};
  SparseRow coefficients{{0, 0.5}};
  for (const Part& part : term.parts) {
    if (!part.by_level()) continue;
    const std::size_t contrasts = model.codings()[part.factor].levels.size() - 1;
    const auto [lower, upper] = rarest_levels(fit, part.factor);
    SparseRow crossed;
    for (const auto& [column, value] : coefficients) {
      crossed.push_back({column * contrasts + upper - 1, value});
      if (lower > 0) crossed.push_back({column * contrasts + lower - 1, -value});
    }
    coefficients = std::move(crossed);
  }
  for (Entry& entry : coefficients) entry.column += first;
  return coefficients;
}

/// What a term is tested against.
struct Stratum {
  double variance = 0;
  int df = 0;
  /// The degrees of freedom that another copy of the design would add.
  int df_per_copy = 0;
};

int count_groups(const Dataset& data, int doe::Run::* group) {
  const std::vector<int> all = transformed(data.runs, group);
  return static_cast<int>(std::set(all.begin(), all.end()).size());
}

Stratum stratum_of(const Fit& fit, const Term& term, const PowerQuestion& question) {
  const Dataset& data = *fit.sample().data;
  const int runs = static_cast<int>(data.runs.size());
  const int blocks = count_groups(data, &doe::Run::block);
  const int plots = fit.is_split() ? count_groups(data, &doe::Run::whole_plot) : blocks;
  const double variance = std::pow(question.sigma, 2);
  if (!fit.model().is_whole_plot(term)) return {variance, fit.subplot_error().df, runs - plots};
  return {variance + std::pow(question.plot_sigma, 2) * runs / plots, fit.whole_plot_error().df,
          plots - blocks};
}

TermPower term_power(const Fit& fit, std::size_t t, const PowerQuestion& question) {
  const Model& model = fit.model();
  const Term& term = model.terms()[t];
  const SumOfSquares signal =
      fit.solution().explained(t, model.relatives_of(term), unit_effect(fit, t));
  const Stratum error = stratum_of(fit, term, question);
  const auto power_at = [&](double delta, int copies) {
    return f_power(copies * delta * delta * signal.sum / error.variance, signal.df,
                   error.df + (copies - 1) * error.df_per_copy, question.alpha);
  };
  TermPower result{term, model.name(term), signal.df, error.df, power_at(question.delta, 1)};

  const auto is_too_small = [&](double log_delta) {
    return !(power_at(std::exp(log_delta), 1) >= question.target);
  };
  const double scale = std::log(error.variance / signal.sum) / 2;
  if (!is_too_small(scale + 9))
    result.detectable = std::exp(bisect(scale - 9, scale + 9, is_too_small));

  const auto are_too_few = [&](double copies) {
    return !(power_at(question.delta, static_cast<int>(copies)) >= question.target);
  };
  const double most = std::max(doe::run_limit / std::ssize(fit.sample().runs), std::ptrdiff_t{1});
  if (!are_too_few(1)) {
    result.copies_needed = 1;
  } else if (!are_too_few(most)) {
    result.copies_needed = static_cast<int>(bisect(1, most, are_too_few)) + 1;
  }
  return result;
}

std::unique_ptr<const Fit> tested_model(const Sample& sample, const Formula* formula,
                                        Power& power) {
  if (formula != nullptr && formula->standard() != "default") {
    ChosenModel chosen = choose_model(sample, formula);
    if (!chosen.shortfall.terms.empty()) {
      power.notes.push_back(
          fmt::format("These runs cannot estimate {:.300}.", join(chosen.shortfall.terms, ", ")));
    }
    return std::move(chosen.fit);
  }
  std::unique_ptr<const Fit> planned = planned_model(sample);
  if (planned->subplot_error().df >= enough_error_df) return planned;
  power.notes.emplace_back(
      "Few runs are left over to measure noise, so this is for the tests of --model main. The "
      "default analysis pools the small effects instead.");
  const Formula main("main");
  return choose_model(sample, &main).fit;
}

}  // namespace

Power power_of(const doe::Study& study, std::vector<doe::Run> runs, const Formula* formula,
               const PowerQuestion& question) {
  check_question(question);
  Power power{question, runs.size()};
  const std::vector<double> no_results(runs.size());
  const Dataset data = dataset_of(study, {std::move(runs), {no_results}});
  const Sample sample(data, 0);
  const std::unique_ptr<const Fit> fit = tested_model(sample, formula, power);
  for (std::size_t t = 1; t < fit->model().terms().size(); ++t) {
    if (fit->has(t) && fit->model().terms()[t].kind != Term::Kind::blocks)
      power.terms.push_back(term_power(*fit, t, question));
  }
  if (std::ranges::count(power.terms, 0, &TermPower::error_df) > 0) {
    power.notes.emplace_back(
        "A term with no error degrees of freedom has no F test until the design is repeated.");
  }
  return power;
}

PowerQuestion with_noise_of(const Analysis& analysis, PowerQuestion question) {
  question.sigma = analysis.fit ? std::sqrt(analysis.fit->subplot_error().mean()) : unknown;
  for (const Effect& effect : analysis.effects) {
    const bool is_borrowed = analysis.is_pooled || analysis.lenth;
    if (is_borrowed && effect.std_error > 0 && !analysis.fit->model().is_whole_plot(effect.term))
      question.sigma = effect.std_error / effect.spread;
  }
  if (!(question.sigma > 0)) {
    reject("the results leave no noise in {} to measure; give its standard deviation with --sigma",
           in_quotes(analysis.name));
  }
  question.plot_sigma = question.sigma;
  if (const SumOfSquares between = analysis.fit->whole_plot_error(); between.df > 0) {
    const Dataset& data = *analysis.sample->data;
    const double excess = std::max(between.mean() - std::pow(question.sigma, 2), 0.0);
    question.plot_sigma = std::sqrt(excess * count_groups(data, &doe::Run::whole_plot) /
                                    static_cast<double>(data.runs.size()));
  }
  return question;
}

}  // namespace tilewise::analysis
