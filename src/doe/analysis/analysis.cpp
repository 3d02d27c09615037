#include "doe/analysis/analysis.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/analysis/columns.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t most_listed_levels = 256;

AnovaRow tested_row(std::string source, SumOfSquares squares, SumOfSquares error, double rounding) {
  const double f = error.sum > rounding ? squares.mean() / error.mean() : unknown;
  return {std::move(source), squares, f, f_tail(f, squares.df, error.df)};
}

void add_anova(Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  const Sample& sample = *analysis.sample;
  std::vector<AnovaRow>& rows = analysis.anova;
  const auto add_terms = [&](bool whole_plot) {
    for (const Effect& effect : analysis.effects) {
      if (effect.squares.df == 0 || fit.model().is_whole_plot(effect.term) != whole_plot) continue;
      rows.push_back({effect.name, effect.squares, effect.f, effect.p_value});
    }
  };
  if (fit.is_split()) {
    add_terms(true);
    rows.push_back(tested_row("whole-plot error", fit.whole_plot_error(), fit.subplot_error(),
                              sample.rounding));
    add_terms(false);
    rows.push_back({"subplot error", fit.subplot_error()});
  } else {
    add_terms(false);
    rows.push_back({"residual", fit.residual()});
    if (fit.lack_of_fit().df > 0 && sample.pure_error.df > 0) {
      rows.push_back(
          tested_row("lack of fit", fit.lack_of_fit(), sample.pure_error, sample.rounding));
      analysis.lack_of_fit_p = rows.back().p_value;
      rows.push_back({"pure error", sample.pure_error});
    }
  }
  rows.push_back({"total", sample.total});
}

void add_goodness(Analysis& analysis) {
  const SumOfSquares residual = analysis.fit->residual();
  const SumOfSquares total = analysis.sample->total;
  analysis.r2 = 1 - residual.sum / total.sum;
  analysis.adjusted_r2 = 1 - residual.mean() / total.mean();
  analysis.predicted_r2 = 1 - analysis.fit->press() / total.sum;
  analysis.rmse = std::sqrt(residual.mean());
}

/// Empty if the factor has too many settings, or hardly any that recur.
std::vector<LevelSummary> summarise_levels(const Fit& fit, std::size_t factor) {
  const Sample& sample = fit.sample();
  const std::size_t distinct = fit.model().codings()[factor].levels.size();
  if (distinct > most_listed_levels || (distinct > 5 && 2 * distinct > sample.runs.size()))
    return {};
  std::vector<double> column;
  for (const std::size_t run : sample.runs)
    column.push_back(sample.data->runs[run].settings[factor]);
  const std::vector<double> observed = distinct_values(column);
  std::vector<std::vector<double>> groups(observed.size());
  for (std::size_t i = 0; i < column.size(); ++i)
    groups[position_among(observed, column[i])].push_back(sample.measured[sample.runs[i]]);

  std::vector<LevelSummary> levels;
  doe::Settings settings = fit.model().average_run().settings;
  for (const std::vector<double>& values : groups) {
    const double setting = observed[levels.size()];
    Real mean = 0;
    Real squares = 0;
    for (const double value : values) mean += value;
    mean /= static_cast<Real>(values.size());
    for (const double value : values) squares += (value - mean) * (value - mean);
    const SumOfSquares spread{static_cast<double>(squares), static_cast<int>(values.size() - 1)};
    settings[factor] = setting;
    const bool is_adjustable = fit.model().uses(factor) && !sample.data->study.is_mixture();
    levels.push_back({factor, setting, values.size(), static_cast<double>(mean),
                      std::sqrt(spread.mean()), std::ranges::min(values), std::ranges::max(values),
                      is_adjustable ? sample.transform.inverse(fit.value_at(settings)) : unknown});
  }
  const std::vector<double>& declared = sample.data->study.factors[factor].numbers;
  const auto place = [&](const LevelSummary& level) {
    return std::ranges::find(declared, level.setting);
  };
  if (std::ranges::all_of(
          levels, [&](const LevelSummary& level) { return place(level) != declared.end(); }))
    std::ranges::sort(levels, {}, place);
  return levels;
}

/// A search's times differ by factors, and a few very slow runs would drown all other effects.
Transform default_transform(const Dataset& data, std::size_t response) {
  double least = INFINITY;
  double most = 0;
  for (const double value : data.values[response]) {
    least = std::fmin(least, value);
    most = std::fmax(most, value);
  }
  const bool is_wide = least > 0 && most > 2 * least;
  return data.source == Dataset::Source::search && is_wide ? Transform::logarithm() : Transform();
}

/// Turns differences of logarithms into those of the typical values that they stand for.
void express_in_own_units(const Fit& fit, Effect& effect) {
  doe::Settings settings = fit.model().average_run().settings;
  double start = static_cast<double>(fit.sample().mean) - effect.size / 2;
  if (effect.term.is_main_effect() && !std::isnan(effect.size)) {
    settings[effect.term.parts.front().factor] = effect.from;
    if (const double value = fit.value_at(settings); !std::isnan(value)) start = value;
  }
  const double stretch =
      std::exp(start) * (effect.size == 0 ? 1 : std::expm1(effect.size) / effect.size);
  effect.size *= stretch;
  effect.std_error *= stretch;
}

void test_effects(Analysis& analysis, const ChosenModel& chosen, bool by_default) {
  const bool is_search = analysis.sample->data->source == Dataset::Source::search;
  const auto is_main = [](const Effect& effect) { return effect.term.is_main_effect(); };
  analysis.is_reduced = by_default && is_search && std::ranges::all_of(analysis.effects, is_main) &&
                        apply_reduced_model(*analysis.fit, analysis.effects);
  if (analysis.is_reduced) return;
  std::vector<Effect> by_lenth = analysis.effects;
  analysis.lenth = apply_lenth(*analysis.fit, by_lenth);
  analysis.is_pooled = by_default && apply_pooled_noise(*analysis.fit, analysis.effects);
  if (!analysis.is_pooled) analysis.effects = std::move(by_lenth);
  for (Effect& effect : analysis.effects) {
    if (const auto least = chosen.least_p_values.find(effect.name);
        least != chosen.least_p_values.end())
      effect.p_value = std::fmax(effect.p_value, least->second);
  }
}

}  // namespace

std::vector<const Effect*> Analysis::ranked_effects() const {
  std::vector<const Effect*> ranked;
  for (const Effect& effect : effects) {
    if (effect.squares.df > 0) ranked.push_back(&effect);
  }
  std::ranges::stable_sort(ranked, std::greater(), &Effect::percent);
  return ranked;
}

Analysis analyze(const Dataset& data, std::size_t response, const Formula* formula) {
  const std::string& name = data.study.responses[response].name;
  const Transform transform =
      formula != nullptr ? formula->transform() : default_transform(data, response);
  Analysis analysis{&data.study.responses[response],
                    formula != nullptr ? transform.name(name) : name,
                    std::make_unique<const Sample>(data, response, transform)};
  const Sample& sample = *analysis.sample;
  if (sample.runs.size() < 2) {
    analysis.notes.push_back(
        fmt::format("{} has fewer than two results, so there is nothing to compare.", name));
    return analysis;
  }
  if (!std::isfinite(sample.total.sum * sample.total.sum)) {
    reject("{}: the values of {} are too large to square; rescale them", data.origin,
           in_quotes(name));
  }
  if (sample.total.sum <= sample.rounding) {
    analysis.notes.push_back(
        fmt::format("{} is constant ({} in every run), so there is no variation to explain.", name,
                    sample.measured[sample.runs.front()]));
    return analysis;
  }

  if (formula != nullptr && formula->standard() == "default") formula = nullptr;
  ChosenModel chosen = choose_model(sample, formula);
  analysis.fit = std::move(chosen.fit);
  analysis.shortfall = std::move(chosen.shortfall);
  const Fit& fit = *analysis.fit;
  analysis.effects = effects_of(fit);
  add_anova(analysis);
  test_effects(analysis, chosen, formula == nullptr);
  if (analysis.name != analysis.fitted_name()) {
    for (Effect& effect : analysis.effects) express_in_own_units(fit, effect);
  }
  add_goodness(analysis);
  for (std::size_t factor = 0; factor < data.study.factors.size(); ++factor)
    std::ranges::copy(summarise_levels(fit, factor), std::back_inserter(analysis.levels));
  analysis.equation = equation_of(fit);
  analysis.stationary = stationary_point(fit);

  add_notes(analysis, chosen.added);
  return analysis;
}

std::vector<Analysis> analyze_all(const Dataset& data, std::span<const Formula> formulas) {
  std::vector<Analysis> all;
  for (const doe::Response& response : data.study.responses) {
    all.push_back(analyze(data, all.size(), formula_for(formulas, response.name)));
    if (all.back().fit) add_box_cox(all.back());
  }
  if (std::ranges::none_of(all, [](const Analysis& analysis) { return analysis.fit != nullptr; }))
    reject("{}: {}", data.origin, all.front().notes.front());
  return all;
}

}  // namespace tilewise::analysis
