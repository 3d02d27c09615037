#include "report/study/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "report/study/tables.hpp"

namespace tilewise::report {
namespace {

constexpr std::size_t most_findings = 3;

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
  const doe::Response& response = *analysis.response;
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
  return fmt::format("Changing {} from {} to {}{} {} {} by {} on average ({}).{}", factor.name,
                     setting_text(factor, effect.from), setting_text(factor, effect.to),
                     factor.unit.empty() ? "" : " " + factor.unit,
                     effect.size > 0 ? "raises" : "lowers", response.name,
                     amount_text(effect.size, response), share, caveat);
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
      quiet &= effect.p_value >= analysis::significance_level;
    }
    if (tested && quiet) names.push_back(study.factors[f].name);
  }
  return names;
}

}  // namespace

std::vector<std::string> findings(const analysis::Analysis& analysis) {
  if (!analysis.fit) return analysis.notes;
  std::vector<std::string> sentences;
  for (const analysis::Effect* effect : analysis.ranked_effects()) {
    if (sentences.size() == most_findings || effect->percent < 1e-6) break;
    if (effect->is_significant() || std::isnan(effect->p_value))
      sentences.push_back(effect_finding(analysis, *effect));
  }
  if (sentences.empty()) {
    sentences.push_back(fmt::format("Nothing changes {} by more than noise could, in these runs.",
                                    analysis.response->name));
  } else if (const std::vector<std::string> quiet = quiet_factors(analysis); !quiet.empty()) {
    sentences.push_back(fmt::format("These runs show no clear effect of {} on {}.",
                                    join(quiet, ", "), analysis.response->name));
  }
  if (analysis.stationary) sentences.push_back(stationary_finding(analysis));
  return sentences;
}

std::string stationary_finding(const analysis::Analysis& analysis) {
  if (!analysis.stationary) return {};
  const analysis::StationaryPoint& point = *analysis.stationary;
  if (point.kind == analysis::StationaryPoint::Kind::ridge) {
    return fmt::format("The surface of {} is a ridge, without a single stationary point.",
                       analysis.response->name);
  }
  return fmt::format("The surface of {} has a {} of {} at {}, {}.", analysis.response->name,
                     name_of(point.kind), display(point.value),
                     run_text(analysis.sample->data->study, point.settings),
                     point.inside ? "within the ranges tried"
                                  : "outside the ranges tried, where the model is a guess");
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
                     display(best.responses.front().mean.value), best.run, settings);
}

std::string goal_text(const doe::Response& response) {
  if (response.target) return fmt::format("the target is {}", *response.target);
  return response.goal == doe::Response::Goal::maximize ? "higher is better" : "lower is better";
}

std::string dataset_text(const analysis::Dataset& data) {
  const std::size_t factors = data.study.factors.size();
  return fmt::format("{} runs, {} factor{}, from {}", data.runs.size(), factors,
                     factors == 1 ? "" : "s", data.origin);
}

}  // namespace tilewise::report
