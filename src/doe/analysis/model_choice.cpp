#include "doe/analysis/model_choice.hpp"

#include <algorithm>
#include <cmath>

#include "doe/analysis/augment.hpp"

namespace tilewise::analysis {
namespace {

using doe::Operation;
using Terms = std::vector<Term>;

/// A default model is kept below this, so that it takes seconds at most.
constexpr std::size_t most_default_coefficients = 1500;

bool is_surface_design(const Dataset& data) {
  const Operation operation = data.study.design.operation;
  return operation == Operation::central_composite || operation == Operation::box_behnken ||
         operation == Operation::definitive_screening || operation == Operation::latin_hypercube ||
         operation == Operation::d_optimal;
}

bool is_power(const Term& term) { return term.parts.size() == 1 && term.parts.front().power > 1; }

class ModelChooser {
 public:
  explicit ModelChooser(const Sample& sample)
      : sample_(sample), data_(*sample.data), codings_(codings_of(data_, sample.runs)) {
    for (std::size_t f = 0; f < codings_.size(); ++f) {
      slopes_.push_back({f, data_.study.factors[f].numeric() ? 1 : 0});
      parts_.push_back({f, suits_levels(f) ? 0 : 1});
    }
    thin_out_levels();
  }

  ChosenModel fit_formula(const Formula& formula) const {
    const std::string_view name = formula.standard();
    if (name == "main") return fit_all(with_curvature(main_effects(parts_)));
    if (name == "interactions") return fit_all(with_curvature(two_factor_model(parts_)));
    if (name == "linear") return fit_all(main_effects(slopes_));
    if (name == "quadratic") return fit_all(with_squares(two_factor_model(slopes_), slopes_, 2));
    return fit_all(formula.terms(data_.study));
  }

  ChosenModel fit_default() const {
    const bool two_level = std::ranges::all_of(
        codings_, [](const Coding& coding) { return coding.levels.size() <= 2; });
    const Terms mains = with_curvature(main_effects(parts_));
    std::vector<Terms> ladder;
    if (two_level || data_.source == Dataset::Source::design || data_.study.is_mixture()) {
      ladder = {with_squares(with_curvature(two_factor_model(parts_)), parts_, 3),
                with_squares(mains, parts_, 3), with_curvature(two_factor_model(parts_))};
    }
    if (!ladder.empty() && ladder.back() == ladder.front()) ladder.resize(1);
    std::unique_ptr<const Fit> richest;
    for (const Terms& terms : ladder) {
      if (width_of(terms) > most_default_coefficients) continue;
      auto fit = fit_terms(terms);
      const bool complete = left_out(*fit, *fit).empty();
      // A simplex lattice is saturated on purpose.
      const bool has_room = fit->residual().df > 0 || data_.study.is_mixture();
      if (two_level ? has_plain_aliases(*fit) : complete && has_room) {
        return finish(std::move(fit), richest.get());
      }
      if (!richest && !complete) richest = std::move(fit);
    }
    return finish(fit_terms(mains), richest.get());
  }

 private:
  bool suits_levels(std::size_t f) const {
    const doe::Factor& factor = data_.study.factors[f];
    const std::size_t levels = codings_[f].levels.size();
    if (!factor.numeric()) return true;
    if (levels <= 2 || data_.study.is_mixture()) return false;
    if (data_.source != Dataset::Source::design) {
      return !factor.continuous() && 2 * levels <= sample_.runs.size();
    }
    return !factor.continuous() || (!is_surface_design(data_) && 2 * levels <= sample_.runs.size());
  }

  /// Where a table has too few rows for a mean at every level, the widest factors get a slope.
  void thin_out_levels() {
    const std::size_t room = std::min(most_default_coefficients, sample_.runs.size() * 4 / 5);
    const auto saving = [&](const Part& part) {
      return part.by_level() && data_.study.factors[part.factor].numeric()
                 ? codings_[part.factor].levels.size()
                 : 0;
    };
    while (data_.source != Dataset::Source::design && width_of(main_effects(parts_)) > room) {
      Part& widest = *std::ranges::max_element(parts_, {}, saving);
      if (saving(widest) == 0) return;
      widest.power = 1;
    }
  }

  std::size_t width_of(const Terms& terms) const {
    std::size_t total = 1;
    for (const Term& term : terms) {
      std::size_t width = 1;
      for (const Part& part : term.parts)
        width *= part.by_level() ? codings_[part.factor].levels.size() - 1 : 1;
      total += width;
    }
    return total;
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

  std::unique_ptr<const Fit> fit_terms(Terms terms) const {
    if (data_.study.is_mixture()) {
      std::erase_if(terms, [](const Term& term) { return term.is_main_effect(); });
      terms.push_back({Term::Kind::blend});
    }
    return std::make_unique<const Fit>(sample_, Model(data_, codings_, std::move(terms)));
  }

  /// Whether each interaction that was dropped is just another name for one other term, as in a
  /// regular fraction. Otherwise which ones stay is arbitrary, and they bias each other.
  static bool has_plain_aliases(const Fit& fit) {
    for (std::size_t t = 0; t < fit.model().terms().size(); ++t) {
      for (const SparseRow& redundancy : fit.solution().redundancies(t)) {
        if (redundancy.size() > 2) return false;
      }
    }
    return true;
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
    if (rest.size() == terms.size()) return finish(std::move(fit), nullptr);
    return finish(fit_terms(with_curvature(rest)), fit.get());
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

  static ChosenModel finish(std::unique_ptr<const Fit> fit, const Fit* wanted) {
    if (wanted == nullptr) wanted = fit.get();
    Shortfall shortfall{left_out(*wanted, *fit)};
    if (!shortfall.terms.empty()) {
      const std::vector<SparseRow> gaps = wanted->solution().null_space();
      shortfall.runs_needed = gaps.size();
      shortfall.runs = augmenting_runs(*wanted, gaps);
    }
    return {std::move(fit), std::move(shortfall)};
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

}  // namespace tilewise::analysis
