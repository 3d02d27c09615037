#include "doe/analysis/analysis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t most_named_terms = 12;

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
  if (!shortfall.runs.empty() && analysis.sample->data->source == Dataset::Source::design)
    text += " 'tilewise doe augment' adds runs to a study.";
  analysis.notes.push_back(std::move(text));
}

void note_error_term(Analysis& analysis) {
  const Fit& fit = *analysis.fit;
  std::vector<std::string>& notes = analysis.notes;
  if (analysis.is_reduced) {
    notes.emplace_back(
        "The search is short, so each effect is estimated beside only the parameters that stand "
        "out. The other tables use them all.");
  } else if (analysis.is_pooled) {
    notes.emplace_back(
        "Few runs or none are left over to measure noise, so the effects are tested against the "
        "residual together with those of them that look like noise. The analysis of variance uses "
        "the residual alone.");
  } else if (analysis.lenth) {
    notes.push_back(fmt::format(
        "The model is saturated: no runs are left over to measure noise. Standard errors and "
        "p-values are by Lenth's method, which takes most effects to be noise (pseudo standard "
        "error {:.4g}, margin {:.4g}, simultaneous margin {:.4g}).",
        analysis.lenth->pseudo_std_error, analysis.lenth->margin,
        analysis.lenth->simultaneous_margin));
  } else if (fit.subplot_error().df == 0) {
    notes.emplace_back(
        "The model is saturated: no runs are left over to measure noise, and Lenth's method "
        "doesn't apply. For standard errors and p-values, repeat some runs or name fewer terms "
        "with "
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
  const auto is_untested = [](const Effect& effect) { return std::isnan(effect.p_value); };
  if (analysis.fit->whole_plot_error().df == 0 &&
      std::ranges::any_of(analysis.effects, is_untested)) {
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
          "corners leave it out; axial runs would place it ('tilewise doe augment "
          "--type star_points').");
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

void add_box_cox(Analysis& analysis) {
  analysis.box_cox = box_cox_of(*analysis.fit);
  if (!analysis.box_cox || !analysis.box_cox->suggestion) return;
  const auto& [power, low, high, suggestion] = *analysis.box_cox;
  const std::string& name = analysis.response->name;
  const bool is_plain = name.find_first_of(" +-*:^()~/,") == std::string::npos;
  analysis.notes.push_back(fmt::format(
      "{} would fit better than {}: the Box-Cox power is {:.2f} (95%: {:.2f} to {:.2f}). Try "
      "--model '{} ~ default'.",
      suggestion->name(name), analysis.fitted_name(), power, low, high,
      suggestion->name(is_plain ? name : "`" + name + "`")));
}

void add_notes(Analysis& analysis, const std::vector<std::string>& added) {
  const Sample& sample = *analysis.sample;
  const std::string& name = analysis.response->name;
  std::vector<std::string>& notes = analysis.notes;
  if (const std::size_t lacking = sample.data->runs.size() - sample.runs.size(); lacking > 0)
    notes.push_back(fmt::format("{} runs have no {}, and are left out.", lacking, name));
  if (analysis.name != analysis.fitted_name()) {
    notes.push_back(fmt::format(
        "The runs differ by large factors, so the model, its tests and its shares are "
        "of {}. The effects are changes in the typical {}. With --model main, {} itself is fitted.",
        analysis.fitted_name(), name, name));
  }
  if (!added.empty()) {
    notes.push_back(
        fmt::format("Added to the model, since the residuals call for them: {}. The p-values of "
                    "the effects allow for that search.",
                    some_of(added)));
  }
  note_error_term(analysis);
  note_overlap(analysis);
  note_whole_plots(analysis);
  note_factors(analysis);
  note_shortfall(analysis);
}

}  // namespace tilewise::analysis
