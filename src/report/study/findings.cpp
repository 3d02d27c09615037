#include "report/study/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "doe/analysis/distributions.hpp"
#include "report/study/tables.hpp"

namespace tilewise::report {
namespace {

constexpr std::size_t most_findings = 3;
constexpr std::size_t most_named_effects = 12;
/// A larger share of the variation may be real even where the runs are too few to show it.
constexpr double most_quiet_percent = 5;
/// A test of fit has little power, so even a hint forbids saying that nothing matters.
constexpr double hint_of_misfit = 0.1;

std::string amount_text(double value, const doe::Response& response) {
  const std::string unit = response.unit == "%" ? "percentage points" : response.unit;
  return display(std::abs(value)) + (unit.empty() ? "" : " " + unit);
}

std::string share_text(double percent) {
  return fmt::format("{:.{}f}% of its variation", percent, percent < 9.95 ? 1 : 0);
}

std::string effect_finding(const analysis::Analysis& analysis, const analysis::Effect& effect) {
  using Kind = analysis::Term::Kind;
  const doe::Study& study = analysis.sample->data->study;
  const bool has_unit = analysis.name == analysis.response->name;
  const doe::Response response{.name = analysis.name,
                               .unit = has_unit ? analysis.response->unit : ""};
  const std::string share = share_text(effect.percent);
  switch (effect.term.kind) {
    case Kind::blocks:
      return fmt::format("{} differs from block to block ({}).", response.name, share);
    case Kind::blend:
      return fmt::format("The parts differ in the {} that they give ({}).", response.name, share);
    case Kind::curvature:
      return fmt::format("{} is curved: the centre is {} {} the corners' average ({}).",
                         response.name, amount_text(effect.size, response),
                         effect.size > 0 ? "above" : "below", share);
    default: break;
  }
  std::vector<std::string> names;
  for (const analysis::Part& part : effect.term.parts)
    names.push_back(study.factors[part.factor].name);
  const std::string caveat =
      effect.aliases.empty()
          ? ""
          : fmt::format(" These runs cannot tell that from {}.", effect.aliases.front());
  if (names.size() > 1 && study.is_mixture()) {
    return fmt::format("Blending {} gives {} {} than their average ({}).", join(names, " and "),
                       effect.size > 0 ? "more" : "less", response.name, share);
  }
  if (names.size() > 1) {
    return fmt::format("What {} does to {} depends on {} ({}).{}", names.front(), response.name,
                       join(std::span(names).subspan(1), " and "), share, caveat);
  }
  if (!effect.term.is_main_effect())
    return fmt::format("{} is curved in {} ({}).{}", response.name, names.front(), share, caveat);
  if (std::isnan(effect.size))
    return fmt::format("{} changes with {} ({}).", response.name, names.front(), share);
  const doe::Factor& factor = study.factors[effect.term.parts.front().factor];
  const analysis::Transform& transform = analysis.sample->transform;
  const std::string ratio =
      has_unit || transform.power() != 0
          ? ""
          : fmt::format(", which multiplies {} by {}", analysis.response->name,
                        display(transform.inverse(effect.size)));
  return fmt::format("Changing {} from {} to {}{} {} {} by {} on average{} ({}).{}", factor.name,
                     setting_text(factor, effect.from), setting_text(factor, effect.to),
                     factor.unit.empty() ? "" : " " + factor.unit,
                     effect.size > 0 ? "raises" : "lowers", response.name,
                     amount_text(effect.size, response), ratio, share, caveat);
}

/// The factors in the model of which no term stands out from the noise.
std::vector<std::string> quiet_factors(const analysis::Analysis& analysis) {
  const doe::Study& study = analysis.sample->data->study;
  std::vector<std::string> names;
  for (std::size_t f = 0; f < study.factors.size() && !study.is_mixture(); ++f) {
    bool tested = false;
    bool quiet = true;
    for (const analysis::Effect& effect : analysis.effects) {
      if (std::ranges::count(effect.term.parts, f, &analysis::Part::factor) == 0) continue;
      tested = true;
      quiet &=
          effect.p_value >= analysis::significance_level && effect.percent < most_quiet_percent;
    }
    if (tested && quiet) names.push_back(study.factors[f].name);
  }
  return names;
}

std::string effect_names(std::span<const analysis::Effect* const> effects) {
  std::vector<std::string> names;
  for (const analysis::Effect* effect : effects.first(std::min(effects.size(), most_named_effects)))
    names.push_back(effect->name);
  if (names.size() < effects.size())
    names.push_back(fmt::format("{} more", effects.size() - names.size()));
  return join(names, ", ");
}

/// Why no term stands out. Only a model that fits, with runs to spare, shows that nothing matters.
std::string lack_of_findings(const analysis::Analysis& analysis) {
  const analysis::Fit& fit = *analysis.fit;
  const analysis::SumOfSquares residual = fit.residual();
  const analysis::SumOfSquares total = analysis.sample->total;
  const analysis::SumOfSquares model{std::max(total.sum - residual.sum, 0.0),
                                     total.df - residual.df};
  if (analysis.lack_of_fit_p < hint_of_misfit) {
    return fmt::format(
        "{} differs more between settings than between repeated runs, in a way that the "
        "model's terms don't capture (lack of fit, p = {:.2g}).",
        analysis.name, analysis.lack_of_fit_p);
  }
  const int spare =
      fit.is_split() ? std::min(fit.whole_plot_error().df, fit.subplot_error().df) : residual.df;
  // What a model of a search leaves over is seldom noise: it is mostly interactions.
  const bool is_search = analysis.sample->data->source == analysis::Dataset::Source::search;
  if (const auto ranked = analysis.ranked_effects();
      (is_search || spare < analysis::enough_error_df) && !ranked.empty()) {
    return fmt::format(
        "These runs are too few to tell effects on {} from {}. The largest are {}.", analysis.name,
        is_search ? "interactions and noise" : "noise: repeat some of them",
        effect_names(std::span(ranked).first(std::min(ranked.size(), most_findings))));
  }
  if (analysis::f_tail(model.mean() / residual.mean(), model.df, residual.df) <
      analysis::significance_level) {
    return fmt::format(
        "Together the terms explain {:.0f}% of the variation in {}, but these runs cannot say "
        "which of them do.",
        100 * analysis.r2, analysis.name);
  }
  if (analysis.sample->pure_error.df == 0 && analysis.r2 < 0.5) {
    return fmt::format(
        "No term stands out, and the model leaves {:.0f}% of the variation in {} unexplained. "
        "Only repeated runs can tell whether that is noise.",
        100 * (1 - analysis.r2), analysis.name);
  }
  return fmt::format("Nothing changes {} by more than noise could, in these runs.", analysis.name);
}

/// Empty unless the surface is clearly curved. Beyond the runs, the point's place is a mere guess.
std::string stationary_finding(const analysis::Analysis& analysis) {
  const auto is_curve = [](const analysis::Effect& effect) {
    return effect.term.parts.size() == 1 && effect.term.degree() == 2 && effect.percent > 1e-6 &&
           !(effect.p_value >= analysis::significance_level);
  };
  if (!analysis.stationary || std::ranges::none_of(analysis.effects, is_curve)) return {};
  const analysis::StationaryPoint& point = *analysis.stationary;
  const std::string& name = analysis.response->name;
  if (point.kind == analysis::StationaryPoint::Kind::ridge)
    return fmt::format("The surface of {} is a ridge, without a single stationary point.", name);
  if (!point.inside)
    return fmt::format("The surface of {} doesn't level off within the region explored.", name);
  const auto is_odd = [&](double value) {
    return value < 0 || (value > 100 && analysis.response->unit == "%");
  };
  const bool is_possible =
      !is_odd(point.value) || std::ranges::any_of(analysis.sample->measured, is_odd);
  const bool is_partial =
      std::ranges::any_of(point.settings, [](double x) { return std::isnan(x); });
  return fmt::format("The surface of {} has a {}{} at {}, within the region explored{}.", name,
                     name_of(point.kind), is_possible ? " of " + display(point.value) : "",
                     run_text(analysis.sample->data->study, point.settings),
                     is_partial ? ", with the other factors averaged" : "");
}

}  // namespace

std::vector<std::string> findings(const analysis::Analysis& analysis) {
  if (!analysis.fit) return analysis.notes;
  std::vector<const analysis::Effect*> clear = analysis.ranked_effects();
  std::erase_if(clear, [](const analysis::Effect* effect) {
    return std::isnan(effect->p_value) ? effect->percent < 1e-6 : !effect->is_significant();
  });
  if (clear.empty()) return {lack_of_findings(analysis)};
  std::vector<std::string> sentences;
  for (const analysis::Effect* effect :
       std::span(clear).first(std::min(clear.size(), most_findings))) {
    const bool is_untested =
        std::isnan(effect->p_value) &&
        (analysis.fit->model().is_whole_plot(effect->term) ? analysis.fit->whole_plot_error()
                                                           : analysis.fit->subplot_error())
                .df == 0;
    sentences.push_back(effect_finding(analysis, *effect) +
                        (is_untested ? " No run is left over to test that." : ""));
  }
  if (clear.size() > most_findings)
    sentences.push_back(
        fmt::format("Smaller effects: {}.", effect_names(std::span(clear).subspan(most_findings))));
  if (analysis.lack_of_fit_p < analysis::significance_level) {
    sentences.push_back(
        fmt::format("{} also varies in a way that the model doesn't capture.", analysis.name));
  } else if (const std::vector<std::string> quiet = quiet_factors(analysis); !quiet.empty()) {
    sentences.push_back(fmt::format("These runs show no clear effect of {} on {}.",
                                    join(quiet, ", "), analysis.name));
  }
  if (std::string text = stationary_finding(analysis); !text.empty())
    sentences.push_back(std::move(text));
  return sentences;
}

std::string equation_coding(const analysis::Analysis& analysis) {
  if (analysis.equation.empty()) return {};
  const analysis::Model& model = analysis.fit->model();
  const doe::Study& study = model.study();
  std::vector<std::string> sentences{
      fmt::format("{} is the sum of each coefficient times its term.", analysis.fitted_name())};
  std::vector<std::string> shares;
  for (std::size_t f = 0; f < study.factors.size(); ++f) {
    const doe::Factor& factor = study.factors[f];
    const analysis::Coding& coding = model.codings()[f];
    if (study.is_mixture()) {
      shares.push_back(fmt::format(
          "{} / {:.10g}",
          coding.from == 0 ? factor.name : fmt::format("({} - {})", factor.name, coding.from),
          static_cast<double>(coding.scale)));
    } else if (model.by_level(f)) {
      sentences.push_back(fmt::format("{}[L] is 1 at level L, -1 at {} and 0 elsewhere.",
                                      factor.name, factor.text(coding.levels.front())));
    }
  }
  sentences.insert(sentences.begin() + 1,
                   study.is_mixture()
                       ? fmt::format("The parts enter as shares: {}.", join(shares, ", "))
                       : "Numbers enter in their own units, not coded.");
  for (const analysis::Term& term : model.terms()) {
    if (term.kind == analysis::Term::Kind::blocks)
      sentences.emplace_back("It holds for the average block.");
    if (term.kind == analysis::Term::Kind::curvature)
      sentences.emplace_back("(curvature) is 1 at the centre points and 0 elsewhere.");
  }
  return join(sentences, " ");
}

std::string optimum_finding(const analysis::Optimum& optimum) {
  if (optimum.observed.empty()) return "No run meets the constraints.";
  const analysis::Analysis& first = *optimum.analyses.front();
  const analysis::Candidate& best = optimum.observed.front();
  const std::string settings = run_text(first.sample->data->study, best.settings);
  if (optimum.is_compromise()) {
    if (best.overall == 0) return "No run brings every response within its bounds.";
    return fmt::format("The best compromise is run {}: {} (desirability {:.4f}).", best.run,
                       settings, best.overall);
  }
  return fmt::format("The best {} was {}, in run {}: {}.", first.response->name,
                     display(best.responses.front().value), best.run, settings);
}

std::string goal_text(const doe::Response& response) {
  if (response.target) return fmt::format("the target is {}", *response.target);
  return response.goal == doe::Response::Goal::maximize ? "higher is better" : "lower is better";
}

std::string dataset_text(const analysis::Dataset& data) {
  const std::size_t factors = data.study.factors.size();
  std::string groups;
  if (const int blocks = std::ranges::max(data.runs, {}, &doe::Run::block).block; blocks > 1)
    groups += fmt::format(", {} blocks", blocks);
  if (const int plots = std::ranges::max(data.runs, {}, &doe::Run::whole_plot).whole_plot;
      plots > 1)
    groups += fmt::format(", {} whole plots", plots);
  return fmt::format("{} runs, {} factor{}{}, from {}", data.runs.size(), factors,
                     factors == 1 ? "" : "s", groups, data.origin);
}

}  // namespace tilewise::report
