#include "report/study/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "report/study/findings.hpp"

namespace tilewise::report {
namespace {

/// Where an effect is the whole story, the equation only says it again.
bool needs_equation(const analysis::Analysis& analysis) {
  const analysis::Model& model = analysis.fit->model();
  return model.study().is_mixture() ||
         std::ranges::any_of(analysis.effects, [&](const analysis::Effect& effect) {
           return std::ranges::any_of(effect.term.parts, [&](const analysis::Part& part) {
             return !part.by_level() && model.codings()[part.factor].levels.size() > 2;
           });
         });
}

std::string response_summary(const analysis::Analysis& analysis) {
  const Analyses one(&analysis, 1);
  const std::string unit = analysis.name == analysis.response->name ? analysis.response->unit : "";
  std::string text = fmt::format("\n== {} ==\n", display(with_unit(analysis.name, unit)));
  text += sentence_lines(findings(analysis));
  if (!analysis.fit) return text;
  text += titled("Effects", effects_table(one, Reader::person));
  text += titled("Analysis of variance (type II)", anova_table(one, Reader::person));
  text += titled("Fit", goodness_table(one, Reader::person));
  if (needs_equation(analysis) && !analysis.equation.empty()) {
    text += titled("Equation", equation_table(one, Reader::person));
    text += sentence_lines({equation_coding(analysis)});
  }
  text += titled("By level", levels_table(one, Reader::person));
  if (!analysis.notes.empty()) text += "\n" + sentence_lines(analysis.notes, "Note: ");
  return text + titled("Runs to add", further_runs_table(one, Reader::person));
}

std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

template <typename Items, typename Spell>
std::string json_list(const Items& items, const Spell& spell) {
  return "[" + join(transformed(items, spell), ", ") + "]";
}

std::string stationary_json(const analysis::Analysis& analysis) {
  if (!analysis.stationary) return "null";
  const analysis::StationaryPoint& point = *analysis.stationary;
  JsonMembers settings;
  for (std::size_t f = 0; f < point.settings.size(); ++f) {
    if (!std::isnan(point.settings[f]))
      settings.emplace_back(analysis.sample->data->study.factors[f].name,
                            json_number(point.settings[f]));
  }
  return json_object({{"kind", json_string(name_of(point.kind))},
                      {"settings", json_object(settings)},
                      {"value", json_number(point.value)},
                      {"inside", point.inside ? "true" : "false"},
                      {"eigenvalues", json_list(point.eigenvalues, json_number)}});
}

std::string lenth_json(const std::optional<analysis::Lenth>& lenth) {
  if (!lenth) return "null";
  return json_object({{"pseudo_std_error", json_number(lenth->pseudo_std_error)},
                      {"df", json_number(lenth->df)},
                      {"margin", json_number(lenth->margin)},
                      {"simultaneous_margin", json_number(lenth->simultaneous_margin)}});
}

std::string box_cox_json(const analysis::Analysis& analysis) {
  if (!analysis.box_cox) return "null";
  const auto& [power, low, high, suggestion] = *analysis.box_cox;
  return json_object(
      {{"power", json_number(power)},
       {"low", json_number(low)},
       {"high", json_number(high)},
       {"suggestion",
        suggestion ? json_string(suggestion->name(analysis.response->name)) : "null"}});
}

std::string response_json(const analysis::Analysis& analysis) {
  JsonMembers aliases;
  for (const analysis::Effect& effect : analysis.effects) {
    if (!effect.aliases.empty())
      aliases.emplace_back(effect.name, json_list(effect.aliases, json_string));
  }
  return json_object({{"response", json_string(analysis.name)},
                      {"fitted", json_string(analysis.fitted_name())},
                      {"equation_coding", json_string(equation_coding(analysis))},
                      {"findings", json_list(findings(analysis), json_string)},
                      {"notes", json_list(analysis.notes, json_string)},
                      {"left_out", json_list(analysis.shortfall.terms, json_string)},
                      {"aliases", json_object(aliases)},
                      {"lenth", lenth_json(analysis.lenth)},
                      {"box_cox", box_cox_json(analysis)},
                      {"stationary_point", stationary_json(analysis)}});
}

}  // namespace

std::string analysis_summary(const analysis::Inquiry& inquiry) {
  std::string text = sentence_lines({dataset_text(inquiry.data())});
  for (const analysis::Analysis& analysis : inquiry.analyses()) text += response_summary(analysis);
  return text;
}

std::string optimum_summary(std::span<const analysis::Optimum> optima) {
  std::vector<std::string> parts;
  for (const analysis::Optimum& optimum : optima) {
    std::vector<std::string> goals;
    for (const analysis::Analysis* analysis : optimum.analyses)
      goals.push_back(
          fmt::format("{}: {}", analysis->response->name, goal_text(*analysis->response)));
    std::string text =
        sentence_lines({"== " + join(goals, "; ") + " ==", optimum_finding(optimum)});
    text += titled("Best runs", best_runs_table(optimum));
    if (optimum.is_compromise() && !optimum.observed.empty())
      text +=
          titled("Trade-off in the best run", candidate_table(optimum, optimum.observed.front()));
    if (const auto& predicted = optimum.predicted) {
      std::string title =
          "Predicted optimum: " +
          run_text(optimum.analyses.front()->sample->data->study, predicted->settings);
      if (optimum.is_compromise())
        title += fmt::format(" (desirability {:.4f})", predicted->overall);
      text += titled(display(title), candidate_table(optimum, *predicted));
    }
    if (!optimum.notes.empty()) text += "\n" + sentence_lines(optimum.notes, "Note: ");
    parts.push_back(std::move(text));
  }
  return join(parts, "\n");
}

std::string analysis_json(const analysis::Inquiry& inquiry) {
  const Analyses all = inquiry.analyses();
  const auto rows = [&](auto table) { return table(all, Reader::program).render(Format::json); };
  return json_object({{"source", json_string(inquiry.data().origin)},
                      {"warnings", json_list(inquiry.data().warnings, json_string)},
                      {"responses", json_list(all, response_json)},
                      {"effects", rows(effects_table)},
                      {"anova", rows(anova_table)},
                      {"fit", rows(goodness_table)},
                      {"equation", rows(equation_table)},
                      {"levels", rows(levels_table)},
                      {"runs_to_add", rows(further_runs_table)}}) +
         '\n';
}

}  // namespace tilewise::report
