#include "doe/analysis/model_choice.hpp"

#include <algorithm>
#include <cmath>

#include "doe/analysis/default_parts.hpp"
#include "doe/analysis/distributions.hpp"
#include "doe/analysis/significance.hpp"
#include "doe/analysis/term_search.hpp"

namespace tilewise::analysis {
namespace {

using Terms = std::vector<Term>;
using FitPointer = std::unique_ptr<const Fit>;

/// In multiplications, for a model beyond the main effects that nobody asked for.
constexpr double most_default_cost = 1e10;
/// The chance that noise adds a term: of the second order, and to a model that has all of those.
constexpr double second_order_level = 0.025;
constexpr double third_order_level = 0.001;
/// A term added by chance shrinks the error, which makes false calls of the others likelier. So a
/// call that depends on it takes a doubt this many times smaller.
constexpr double dependence_price = 25;

bool is_significant_in(const std::vector<Effect>& effects, const Term& term) {
  const auto found = std::ranges::find(effects, term, &Effect::term);
  return found != effects.end() && found->is_significant();
}

std::vector<Effect> tested_effects(const Fit& fit) {
  std::vector<Effect> effects = effects_of(fit);
  apply_pooled_noise(fit, effects);
  return effects;
}

bool is_power(const Term& term) { return term.parts.size() == 1 && term.parts.front().power > 1; }

class ModelChooser {
 public:
  explicit ModelChooser(const Sample& sample)
      : sample_(sample),
        data_(*sample.data),
        codings_(codings_of(data_, sample.runs)),
        parts_(default_parts(sample, codings_)) {
    for (std::size_t f = 0; f < codings_.size(); ++f)
      slopes_.push_back({f, data_.study.factors[f].numeric() ? 1 : 0});
  }

  ChosenModel fit_formula(const Formula& formula) const {
    const std::string_view name = formula.standard();
    if (name == "main") return fit_all(with_curvature(main_effects(parts_)));
    if (name == "interactions") return fit_all(with_curvature(two_factor_model(parts_)));
    if (name == "linear") return fit_all(main_effects(slopes_));
    if (name == "quadratic") return fit_all(with_squares(two_factor_model(slopes_), slopes_, 2));
    return fit_all(formula.terms(data_.study));
  }

  /// What the runs' settings alone decide.
  struct Plan {
    FitPointer fit;
    bool is_second_order = false;
    /// The model of the second order, if it was affordable but passed over.
    FitPointer richest;
  };

  Plan plan() const {
    const Terms mains = with_curvature(main_effects(parts_));
    FitPointer plain = fit_terms(mains);
    if (keeps_to_main_effects()) return {std::move(plain)};

    const Terms interactions = with_curvature(two_factor_model(parts_));
    const Terms second_order = with_squares(interactions, parts_, 3);
    FitPointer richest = is_affordable(second_order) ? fit_terms(second_order) : nullptr;
    if (richest && is_whole(*richest) && keeps_power(*richest, *plain))
      return {std::move(richest), true};
    for (const Terms& terms : {with_squares(mains, parts_, 3), interactions}) {
      if (terms == mains || terms == second_order || !is_affordable(terms)) continue;
      FitPointer fit = fit_terms(terms);
      if (!is_whole(*fit) || fit->residual().df < enough_error_df || !keeps_power(*fit, *plain))
        continue;
      plain = std::move(fit);
      break;
    }
    return {std::move(plain), false, std::move(richest)};
  }

  ChosenModel fit_default() const {
    auto [planned, is_second_order, richest] = plan();
    if (keeps_to_main_effects()) return finish({std::move(planned)}, nullptr);
    if (is_second_order) {
      ChosenModel chosen =
          extend(with_likelier_aliases(std::move(planned)), third_order_terms(), third_order_level);
      return finish(std::move(chosen), nullptr);
    }
    ChosenModel chosen = extend(std::move(planned), second_order_terms(), second_order_level);
    if (!richest) return finish(std::move(chosen), nullptr);
    if (!is_whole(*richest)) {
      const bool has_gaps = richest->solution().rank() < static_cast<int>(richest->model().width());
      return finish(std::move(chosen), has_gaps && is_planned() ? richest.get() : nullptr);
    }
    // Many small terms may show together where none does alone.
    if (const double doubt = 2 * chance_of_gain(*chosen.fit, *richest);
        doubt < second_order_level) {
      for (const Effect& effect : tested_effects(*chosen.fit))
        chosen.least_p_values.try_emplace(effect.name,
                                          std::min(effect.p_value, dependence_price * doubt));
      chosen.fit = std::move(richest);
      chosen.added = {"all second-order terms"};
    }
    return finish(std::move(chosen), nullptr);
  }

 private:
  bool is_two_level() const {
    return std::ranges::all_of(codings_,
                               [](const Coding& coding) { return coding.levels.size() <= 2; });
  }

  bool keeps_to_main_effects() const {
    return data_.source == Dataset::Source::search && !is_two_level();
  }

  /// Nobody expects a table's many levels to have met in every combination.
  bool is_planned() const {
    return data_.source == Dataset::Source::design ||
           std::ranges::none_of(parts_, [&](const Part& part) {
             return part.by_level() && codings_[part.factor].levels.size() > 2;
           });
  }

  bool is_affordable(const Terms& terms) const {
    const auto width = static_cast<double>(width_of(terms, codings_));
    return width <= most_default_coefficients &&
           width * width * static_cast<double>(sample_.means.size()) <= most_default_cost;
  }

  /// Whether each term that was dropped is just another name for one other term or for the blocks,
  /// as in a regular fraction. Otherwise which ones stay is arbitrary, and they bias each other.
  bool is_whole(const Fit& fit) const {
    const Model& model = fit.model();
    const auto is_of_factors = [&](const Entry& entry) {
      return model.terms()[model.term_of(entry.column)].kind != Term::Kind::blocks;
    };
    for (std::size_t t = 1; t < model.terms().size(); ++t) {
      for (const SparseRow& redundancy : fit.solution().redundancies(t)) {
        if (std::ranges::count_if(redundancy, is_of_factors) > (is_two_level() ? 2 : 1))
          return false;
        if (!is_two_level() && redundancy.size() == 1) return false;
      }
    }
    // Two-level designs and simplex lattices are saturated on purpose.
    return fit.residual().df > 0 || is_two_level() || data_.study.is_mixture();
  }

  /// Whether a richer model still finds, nine times in ten, a main effect that has five standard
  /// errors in the plain one. With few runs to spare, it must cost next to nothing.
  bool keeps_power(const Fit& rich, const Fit& plain) const {
    double inflation = 1;
    for (std::size_t t = 0; t < plain.model().terms().size(); ++t) {
      if (!plain.model().terms()[t].is_main_effect() || !plain.has(t)) continue;
      const SparseRow effect{
          {plain.model().groups()[t].first, 1}};  // main effects come first in both
      inflation = std::max(inflation, static_cast<double>(rich.solution().variance(effect) /
                                                          plain.solution().variance(effect)));
    }
    const int df = rich.residual().df;
    if (df < enough_error_df) return inflation < 1.15;
    return std::sqrt(inflation) * (t_quantile(1 - significance_level / 2, df) + 1.6) <= 5;
  }

  /// By the F test of one model against another that holds it.
  double chance_of_gain(const Fit& lesser, const Fit& greater) const {
    const SumOfSquares error = greater.residual();
    const SumOfSquares gain{std::max(lesser.residual().sum - error.sum, 0.0),
                            lesser.residual().df - error.df};
    return f_tail(gain.mean() / std::max(error.mean(), sample_.least_variance()), gain.df,
                  error.df);
  }

  Terms second_order_terms() const {
    return with_squares(with_interactions({}, slopes_), parts_, 3);
  }

  Terms third_order_terms() const {
    Terms terms;
    for (const Term& pair : with_interactions({}, slopes_)) {
      for (const Part& third : std::span(slopes_).subspan(pair.parts.back().factor + 1)) {
        if (terms.size() > most_coefficients) return {};
        terms.push_back({Term::Kind::product, {pair.parts[0], pair.parts[1], third}});
      }
    }
    for (const Part& part : parts_) {
      if (!part.by_level() && codings_[part.factor].levels.size() > 5 && !data_.study.is_mixture())
        terms.push_back({Term::Kind::product, {{part.factor, 3}}});
    }
    return terms;
  }

  /// Adds the candidates that the residuals call for.
  ChosenModel extend(FitPointer fit, const Terms& candidates, double level) const {
    if (fit->model().width() + width_of(candidates, codings_) > most_coefficients)
      return {std::move(fit)};
    const std::vector<Discovery> found = search_terms(*fit, candidates, level);
    if (found.empty()) return {std::move(fit)};
    ChosenModel chosen;
    for (const Effect& effect : tested_effects(*fit))
      chosen.least_p_values[effect.name] =
          std::fmin(effect.p_value, dependence_price * found.front().doubt);
    Terms terms = fit->model().terms();
    for (const auto& [term, doubt] : found) {
      terms.push_back(term);
      chosen.added.push_back(fit->model().name(term));
      chosen.least_p_values[chosen.added.back()] = doubt;
    }
    chosen.fit = with_likelier_aliases(fit_terms(std::move(terms)));
    return chosen;
  }

  /// A real interaction is credited to the alias whose own factors have effects.
  FitPointer with_likelier_aliases(FitPointer fit) const {
    if (fit->solution().rank() == static_cast<int>(fit->model().width())) return fit;
    const std::vector<Effect> effects = tested_effects(*fit);
    const auto real_parents = [&](const Term& term) {
      return std::ranges::count_if(term.parts, [&](const Part& part) {
        return is_significant_in(effects, {Term::Kind::product, {part}});
      });
    };
    Terms deferred;
    for (const Effect& effect : effects) {
      if (effect.term.parts.size() < 2 || !effect.is_significant()) continue;
      Terms aliases{effect.term};
      for (const Term& term : fit->model().terms()) {
        if (term.parts.size() == effect.term.parts.size() &&
            std::ranges::count(effect.aliases, fit->model().name(term)) > 0)
          aliases.push_back(term);
      }
      const auto likeliest = std::ranges::max_element(aliases, {}, real_parents);
      deferred.insert(deferred.end(), aliases.begin(), likeliest);
    }
    return deferred.empty() ? std::move(fit) : fit_terms(fit->model().terms(), deferred);
  }

  static Terms two_factor_model(std::span<const Part> parts) {
    return with_interactions(main_effects(parts), parts);
  }

  Terms with_squares(Terms terms, std::span<const Part> parts, std::size_t least_levels) const {
    if (data_.study.is_mixture()) return terms;  // its products span them
    for (const Part& part : parts) {
      if (part.by_level() || codings_[part.factor].levels.size() < least_levels) continue;
      terms.push_back({Term::Kind::product, {{part.factor, 2}}});
    }
    return terms;
  }

  Terms with_curvature(Terms terms) const {
    if (std::ranges::any_of(sample_.examples, &doe::Run::center))
      terms.push_back({Term::Kind::curvature});
    return terms;
  }

  FitPointer fit_terms(Terms terms, const Terms& deferred = {}) const {
    if (data_.study.is_mixture()) {
      std::erase_if(terms, [](const Term& term) { return term.is_main_effect(); });
      terms.push_back({Term::Kind::blend});
    }
    return std::make_unique<const Fit>(sample_, Model(data_, codings_, std::move(terms), deferred));
  }

  /// Centre points show that something curves, but not what: no one square may take the credit.
  ChosenModel fit_all(const Terms& terms) const {
    auto fit = fit_terms(terms);
    const Model& model = fit->model();
    Terms rest = terms;
    for (std::size_t t = 0; t < model.terms().size(); ++t) {
      if (!is_power(model.terms()[t])) continue;
      for (const SparseRow& redundancy : fit->solution().redundancies(t)) {
        for (const Entry& entry : redundancy) {
          const Term& other = model.terms()[model.term_of(entry.column)];
          if (!is_power(other) || other.parts[0].factor == model.terms()[t].parts[0].factor)
            continue;
          std::erase(rest, other);
          std::erase(rest, model.terms()[t]);
        }
      }
    }
    if (rest.size() == terms.size()) return finish({std::move(fit)}, nullptr);
    return finish({fit_terms(with_curvature(rest))}, fit.get());
  }

  static std::vector<std::string> left_out(const Fit& wanted, const Fit& fit) {
    std::vector<std::string> names;
    const Terms& fitted = fit.model().terms();
    for (const Term& term : wanted.model().terms()) {
      const auto found = std::ranges::find(fitted, term);
      if (term.kind == Term::Kind::blocks ||
          (found != fitted.end() && fit.has(found - fitted.begin())))
        continue;
      names.push_back(wanted.model().name(term));
    }
    return names;
  }

  static ChosenModel finish(ChosenModel chosen, const Fit* wanted) {
    if (wanted == nullptr) wanted = chosen.fit.get();
    Shortfall& shortfall = chosen.shortfall;
    shortfall.terms = left_out(*wanted, *chosen.fit);
    if (!shortfall.terms.empty()) {
      const std::vector<SparseRow> gaps = wanted->solution().null_space();
      shortfall.runs_needed = gaps.size();
      shortfall.runs = augmenting_runs(*wanted, gaps);
    }
    return chosen;
  }

  const Sample& sample_;
  const Dataset& data_;
  std::vector<Coding> codings_;
  /// How each factor enters by default, and how it does in a response surface.
  std::vector<Part> parts_;
  std::vector<Part> slopes_;
};

}  // namespace

ChosenModel choose_model(const Sample& sample, const Formula* formula) {
  const ModelChooser chooser(sample);
  return formula != nullptr ? chooser.fit_formula(*formula) : chooser.fit_default();
}

std::unique_ptr<const Fit> planned_model(const Sample& sample) {
  return ModelChooser(sample).plan().fit;
}

}  // namespace tilewise::analysis
