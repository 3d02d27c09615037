#include "doe/analysis/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/analysis/columns.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t most_listed_levels = 256;
constexpr std::size_t most_named_terms = 12;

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
      rows.push_back(
          {effect.name, effect.squares, effect.f, std::isnan(effect.f) ? unknown : effect.p_value});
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
    groups[position_among(observed, column[i])].push_back(sample.values[sample.runs[i]]);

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
                      is_adjustable ? fit.value_at(settings) : unknown});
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

std::string some_of(std::vector<std::string> names) {
  if (names.size() <= most_named_terms) return join(names, ", ");
  const std::size_t more = names.size() - most_named_terms;
  names.resize(most_named_terms);
  return fmt::format("{} and {} more", join(names, ", "), more);
}

void note_shortfall(Analysis& analysis) {
  const Shortfall& shortfall = analysis.shortfall;
  if (shortfall.terms.empty()) return;
  std::string text = fmt::format("Left out, since these runs cannot estimate them all: {}.",
                                 some_of(shortfall.terms));
  if (shortfall.runs_needed == 0) {
    text += " That takes runs at the levels that are missing.";
  } else if (shortfall.runs.empty()) {
    text += fmt::format(
        " That would take at least {} more runs, if the levels and constraints allow it.",
        shortfall.runs_needed);
  } else {
    text += shortfall.runs.size() == 1
                ? " One more run would fix that."
                : fmt::format(" {} more runs would fix that.", shortfall.runs.size());
  }
  analysis.notes.push_back(std::move(text));
}

void note_error_term(Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  std::vector<std::string>& notes = analysis.notes;
  if (analysis.lenth) {
    notes.push_back(
        fmt::format("The model is saturated: no runs are left over to measure noise. Standard "
                    "errors and p-values "
                    "are by Lenth's method, which takes most effects to be noise (pseudo standard "
                    "error {:.4g}, "
                    "margin {:.4g}, simultaneous margin {:.4g}).",
                    analysis.lenth->pseudo_std_error, analysis.lenth->margin,
                    analysis.lenth->simultaneous_margin));
  } else if (fit.subplot_error().df == 0) {
    notes.emplace_back(
        "The model is saturated: no runs are left over to measure noise, and Lenth's method "
        "doesn't "
        "apply. For standard errors and p-values, repeat some runs or name fewer terms with "
        "--model.");
  } else if (fit.subplot_error().sum <= fit.sample().rounding) {
    notes.emplace_back(
        "The model fits exactly, so there is no noise to give standard errors or p-values.");
  }
  if (analysis.lack_of_fit_p < significance_level) {
    notes.push_back(
        fmt::format("The model misses more than repeated runs differ (lack of fit, p = {:.2g}). "
                    "Try more terms with --model.",
                    analysis.lack_of_fit_p));
  }
}

void note_overlap(Analysis& analysis) {
  double overlap = 100 * analysis.r2;
  for (const Effect* effect : analysis.ranked_effects()) overlap -= effect->percent;
  if (std::abs(overlap) < 5) return;
  analysis.notes.push_back(
      fmt::format("The terms overlap in these runs, and each is credited only with what it alone "
                  "explains, so their shares add up to {:.0f}% where the model explains {:.0f}%.",
                  100 * analysis.r2 - overlap, 100 * analysis.r2));
}

void note_whole_plots(Analysis& analysis) {
  const Sample& sample = *analysis.sample;
  if (!analysis.fit->is_split()) return;
  if (analysis.fit->whole_plot_error().df == 0) {
    analysis.notes.emplace_back(
        "No whole plot is repeated, so whole-plot factors cannot be tested. Raise "
        "whole_plot_replicates.");
  }
  std::map<int, int> sizes;
  for (const std::size_t run : sample.runs) ++sizes[sample.data->runs[run].whole_plot];
  if (std::ranges::any_of(sizes,
                          [&](const auto& plot) { return plot.second != sizes.begin()->second; }))
    analysis.notes.emplace_back("The whole plots differ in size, so the tests are approximate.");
}

void note_factors(Analysis& analysis) {
  const Model& model = analysis.fit->model();
  std::vector<std::string> entangled;
  std::vector<std::string> straight;
  for (const Effect& effect : analysis.effects) {
    if (effect.term.kind == Term::Kind::curvature && effect.is_significant()) {
      analysis.notes.emplace_back(
          "The centre points show curvature, but not which factor has it. Predictions between the "
          "corners leave it out; a central composite design would place it.");
    }
    if (!effect.term.is_main_effect() || model.study().is_mixture()) continue;
    if (std::isnan(effect.size)) entangled.push_back(effect.name);
    const auto [factor, power] = effect.term.parts.front();
    const Term square{Term::Kind::product, {{factor, 2}}};
    if (power == 1 && model.codings()[factor].levels.size() > 2 &&
        std::ranges::count(model.terms(), square) == 0)
      straight.push_back(effect.name);
  }
  if (!entangled.empty()) {
    analysis.notes.push_back(fmt::format(
        "Some levels occur only together, so these have no effect of their own to report: {}.",
        some_of(entangled)));
  }
  if (!straight.empty()) {
    analysis.notes.push_back(
        fmt::format("Fitted as straight lines: {}. In --model, x^2 adds a curve and C(x) a mean "
                    "for each level.",
                    some_of(straight)));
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
  Analysis analysis{&data.study.responses[response],
                    std::make_unique<const Sample>(data, response)};
  const Sample& sample = *analysis.sample;
  const std::string& name = analysis.response->name;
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
                    sample.values[sample.runs.front()]));
    return analysis;
  }

  ChosenModel chosen = choose_model(sample, formula);
  analysis.fit = std::move(chosen.fit);
  analysis.shortfall = std::move(chosen.shortfall);
  const Fit& fit = *analysis.fit;
  analysis.effects = effects_of(fit);
  analysis.lenth = apply_lenth(fit, analysis.effects);
  add_anova(analysis);
  add_goodness(analysis);
  for (std::size_t factor = 0; factor < data.study.factors.size(); ++factor)
    std::ranges::copy(summarise_levels(fit, factor), std::back_inserter(analysis.levels));
  analysis.equation = equation_of(fit);
  analysis.stationary = stationary_point(fit);

  if (const std::size_t lacking = data.runs.size() - sample.runs.size(); lacking > 0)
    analysis.notes.push_back(fmt::format("{} runs have no {}, and are left out.", lacking, name));
  note_error_term(analysis);
  note_overlap(analysis);
  note_whole_plots(analysis);
  note_factors(analysis);
  note_shortfall(analysis);
  return analysis;
}

std::vector<Analysis> analyze_all(const Dataset& data, std::span<const Formula> formulas) {
  std::vector<Analysis> all;
  for (const doe::Response& response : data.study.responses) {
    const Formula* chosen = nullptr;
    for (const Formula& formula : formulas) {
      const bool is_general =
          formula.response().empty() && (chosen == nullptr || chosen->response().empty());
      if (is_general || formula.response() == response.name) chosen = &formula;
    }
    all.push_back(analyze(data, all.size(), chosen));
  }
  if (std::ranges::none_of(all, [](const Analysis& analysis) { return analysis.fit != nullptr; }))
    reject("{}: {}", data.origin, all.front().notes.front());
  return all;
}

}  // namespace tilewise::analysis
