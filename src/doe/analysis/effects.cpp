#include "doe/analysis/effects.hpp"

#include <algorithm>
#include <cmath>

#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

/// Calls `visit` at each combination of the levels of a term's factors.
template <typename Visit>
void for_each_cell(const Model& model, std::span<const Part> parts, doe::Run& run,
                   const Visit& visit) {
  if (parts.empty()) return visit();
  const Coding& coding = model.codings()[parts.front().factor];
  for (const double setting : parts.front().by_level() ? coding.levels : std::vector{coding.to}) {
    run.settings[parts.front().factor] = setting;
    for_each_cell(model, parts.subspan(1), run, visit);
  }
}

/// The term's own share of the response in its best cell, less that in its worst.
SparseRow widest_contrast(const Fit& fit, std::size_t t, Effect& effect) {
  struct Cell {
    Real value;
    double setting;
    SparseRow row;
  };
  const Model& model = fit.model();
  std::vector<Cell> cells;
  doe::Run run = model.average_run();
  for_each_cell(model, effect.term.parts, run, [&] {
    SparseRow row;
    model.append(t, run, row);
    cells.push_back(
        {fit.solution().estimate(row), run.settings[effect.term.parts.front().factor], row});
  });
  const auto [least, most] = std::ranges::minmax_element(cells, {}, &Cell::value);
  if (!std::ranges::all_of(cells,
                           [&](const Cell& cell) { return fit.solution().is_estimable(cell.row); }))
    return {};
  effect.from = least->setting;
  effect.to = most->setting;
  SparseRow contrast = most->row;
  for (const auto& [column, value] : least->row) contrast.push_back({column, -value});
  return contrast;
}

/// The combination of coefficients that is the effect. Empty if there is none.
SparseRow effect_contrast(const Fit& fit, std::size_t t, Effect& effect) {
  const Model& model = fit.model();
  const auto [first, count, divisible] = model.groups()[t];
  if (effect.term.kind == Term::Kind::curvature) return {{first, 1}};
  if (effect.term.kind != Term::Kind::product) return {};
  if (model.study().is_mixture()) {  // what the term adds where its parts are in equal shares
    const auto parts = static_cast<Real>(effect.term.parts.size());
    return {{first, std::pow(parts, -effect.term.degree())}};
  }
  if (count > 1) return widest_contrast(fit, t, effect);
  const Part part = effect.term.parts.front();
  const Coding& coding = model.codings()[part.factor];
  effect.from = part.by_level() ? coding.levels.front() : coding.from;
  effect.to = part.by_level() ? coding.levels.back() : coding.to;
  return {{first, 2}};
}

/// Rounding leaves 1e-17 where the answer is plainly zero.
double tidied(double size, const Fit& fit) {
  return std::abs(size) < 1e-14 * std::sqrt(fit.sample().total.mean()) ? 0 : size;
}

double spread_of(const Fit& fit, const SparseRow& contrast) {
  return std::sqrt(static_cast<double>(fit.solution().variance(contrast)));
}

Effect effect_of(const Fit& fit, std::size_t t) {
  const Model& model = fit.model();
  Effect effect{.term = model.terms()[t], .name = model.name(model.terms()[t])};
  if (const SparseRow contrast = effect_contrast(fit, t, effect); !contrast.empty()) {
    const Estimate estimate = fit.estimate(contrast);
    effect.size = tidied(estimate.value, fit);
    effect.std_error = estimate.std_error;
    effect.spread = spread_of(fit, contrast);
  }
  effect.squares = fit.solution().explained(t, model.relatives_of(effect.term));
  if (effect.squares.sum <= fit.sample().rounding) effect.squares.sum = 0;
  effect.percent = 100 * effect.squares.sum / fit.sample().total.sum;
  const SumOfSquares error = fit.error_for(effect.term);
  effect.f = effect.squares.mean() / error.mean();
  effect.p_value = f_tail(effect.f, effect.squares.df, error.df);
  return effect;
}

/// Each part of a mixture alone, against the average of the others alone.
void add_component_effects(const Fit& fit, std::size_t blend, std::vector<Effect>& effects) {
  const Model& model = fit.model();
  const std::size_t parts = model.codings().size();
  for (std::size_t f = 0; f < parts; ++f) {
    SparseRow contrast;
    for (std::size_t other = 1; other < parts; ++other) {
      contrast.push_back({model.groups()[blend].first + other - 1,
                          other == f ? 1 : -1 / static_cast<Real>(parts - 1)});
    }
    const Estimate estimate = fit.estimate(contrast);
    effects.push_back({.term = {Term::Kind::product, {{f, 1}}},
                       .name = model.study().factors[f].name,
                       .size = tidied(estimate.value, fit),
                       .std_error = estimate.std_error,
                       .spread = spread_of(fit, contrast),
                       .p_value = estimate.p_value()});
  }
}

void add_aliases(const Fit& fit, std::vector<Effect>& effects) {
  const Model& model = fit.model();
  for (std::size_t t = 0; t < model.terms().size(); ++t) {
    if (fit.has(t)) continue;
    const std::string name = model.name(model.terms()[t]);
    for (const SparseRow& redundancy : fit.solution().redundancies(t)) {
      for (const Entry& entry : redundancy) {
        const auto other =
            std::ranges::find(effects, model.terms()[model.term_of(entry.column)], &Effect::term);
        if (other != effects.end() && std::ranges::count(other->aliases, name) == 0)
          other->aliases.push_back(name);
      }
    }
  }
}

}  // namespace

std::vector<Effect> effects_of(const Fit& fit) {
  std::vector<Effect> effects;
  for (std::size_t t = 1; t < fit.model().terms().size(); ++t) {
    if (!fit.has(t)) continue;
    effects.push_back(effect_of(fit, t));
    if (effects.back().term.kind == Term::Kind::blend) add_component_effects(fit, t, effects);
  }
  add_aliases(fit, effects);
  return effects;
}

}  // namespace tilewise::analysis
