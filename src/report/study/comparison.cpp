#include "report/study/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "base/text.hpp"
#include "report/plot.hpp"

namespace tilewise::report {
namespace {

using analysis::Comparison;
using analysis::ResponseChange;

constexpr std::size_t most_paired_dots = 600;

/// A change by the same amount in every run has no p-value, and is beyond doubt.
bool has_shifted(const ResponseChange& change) {
  return change.shift.value != 0 && !(change.shift.p_value() >= analysis::significance_level);
}

/// "better", "worse", "changed" where the study gives no goal, or "same".
std::string_view verdict_of(const ResponseChange& change) {
  if (!has_shifted(change)) return "same";
  if (change.response.lacks_goal) return "changed";
  const double before = change.transform.inverse(change.baseline_mean);
  const double after = change.transform.inverse(change.candidate_mean);
  const std::optional<double> target = change.response.target;
  const bool is_better =
      target ? std::abs(after - *target) < std::abs(before - *target)
             : (after > before) == (change.response.goal == doe::Response::Goal::maximize);
  return is_better ? "better" : "worse";
}

std::string shift_finding(const ResponseChange& change) {
  const analysis::Estimate& shift = change.shift;
  const bool is_ratio = change.transform.power() == 0;
  const auto amount = [&](double value) {
    return is_ratio ? "×" + display(change.transform.inverse(value))
                    : (value > 0 ? "+" : "") + display(value);
  };
  const auto mean = [&](double value) {
    return display(is_ratio ? change.transform.inverse(value) : value);
  };
  const std::string doubt =
      std::isnan(shift.std_error)
          ? "in every run"
          : fmt::format("(95%: {} to {}; p = {:.2g})", amount(shift.value - shift.margin()),
                        amount(shift.value + shift.margin()), shift.p_value());
  const std::string_view verdict = verdict_of(change);
  return fmt::format("{} went from {} to {}, by {} {}: {}.",
                     is_ratio ? change.response.name : change.name(), mean(change.baseline_mean),
                     mean(change.candidate_mean), amount(shift.value), doubt,
                     verdict == "same" ? "no clear change" : verdict);
}

std::vector<std::string> change_findings(const ResponseChange& change) {
  std::vector<std::string> changed;
  for (const analysis::EffectChange& effect : change.effects) {
    if (effect.change.is_significant() ||
        (std::isnan(effect.change.p_value) && effect.change.percent > 1e-6))
      changed.push_back(effect.change.name);
  }
  return {shift_finding(change),
          changed.empty() ? "No effect has clearly changed."
                          : fmt::format("Effects that changed: {}.", join(changed, ", "))};
}

ResultTable changes_of(std::span<const ResponseChange> changes, Reader reader) {
  ResponseTable table(reader, {{"term"},
                               {"baseline"},
                               {"candidate"},
                               {"change"},
                               {"std_error", {}, "std error"},
                               {"p_value", {}, "p"}});
  for (const ResponseChange& response : changes) {
    for (const auto& [change, baseline, candidate] : response.effects) {
      table.add(response.name(), {change.name, figure_cell(baseline), figure_cell(candidate),
                                  figure_cell(change.size), figure_cell(change.std_error),
                                  p_cell(change.p_value, reader)});
    }
  }
  return table.take();
}

std::vector<std::string> comparison_preamble(const Comparison& comparison) {
  return {"Baseline: " + comparison.baseline_origin, "Candidate: " + comparison.candidate_origin,
          fmt::format("{} pairs of runs have the same settings.", comparison.runs.size())};
}

Html pairs_plot(const Comparison& comparison, const ResponseChange& change) {
  Series dots;
  const std::size_t stride = comparison.runs.size() / most_paired_dots + 1;
  for (std::size_t i = 0; i < comparison.runs.size(); i += stride) {
    dots.points.push_back({change.baseline[i], change.candidate[i],
                           run_text(comparison.study, comparison.runs[i].settings)});
  }
  const auto [least, most] = std::ranges::minmax(change.baseline);
  const Series same{"no change", Series::Mark::line, Colour::grey, {{least, least}, {most, most}}};
  return xy_plot({"baseline"}, {"candidate"}, {same, dots});
}

}  // namespace

ResultTable shifts_table(const Comparison& comparison) {
  ResponseTable table(Reader::program, {{"pairs"},
                                        {"baseline_mean"},
                                        {"candidate_mean"},
                                        {"change"},
                                        {"std_error"},
                                        {"ci_low"},
                                        {"ci_high"},
                                        {"p_value"},
                                        {"cohens_d"},
                                        {"verdict"}});
  for (const ResponseChange& change : comparison.responses) {
    const analysis::Estimate& shift = change.shift;
    table.add(change.name(),
              {comparison.runs.size(), change.baseline_mean, change.candidate_mean, shift.value,
               figure_cell(shift.std_error), figure_cell(shift.value - shift.margin()),
               figure_cell(shift.value + shift.margin()), figure_cell(shift.p_value()),
               figure_cell(change.cohens_d), verdict_of(change)});
  }
  return table.take();
}

ResultTable effect_changes_table(const Comparison& comparison) {
  return changes_of(comparison.responses, Reader::program);
}

ResultTable pairs_table(const Comparison& comparison) {
  std::vector<Column> columns{{"baseline_run"}, {"candidate_run"}, {"baseline"}, {"candidate"}};
  add_factor_columns(columns, comparison.study);
  ResponseTable table(Reader::program, std::move(columns));
  for (const ResponseChange& change : comparison.responses) {
    for (std::size_t i = 0; i < comparison.runs.size(); ++i) {
      std::vector<Cell> cells{comparison.runs[i].number, comparison.partners[i], change.baseline[i],
                              change.candidate[i]};
      add_setting_cells(cells, comparison.study, comparison.runs[i].settings);
      table.add(change.response.name, std::move(cells));
    }
  }
  return table.take();
}

std::string comparison_summary(const Comparison& comparison) {
  std::string text = sentence_lines(comparison_preamble(comparison));
  for (const ResponseChange& change : comparison.responses) {
    text += fmt::format("\n== {} ==\n", display(change.name()));
    text += sentence_lines(change_findings(change));
    text += titled("Effects", changes_of({&change, 1}, Reader::person));
  }
  return text;
}

std::string comparison_json(const Comparison& comparison) {
  return json_object({{"baseline", json_string(comparison.baseline_origin)},
                      {"candidate", json_string(comparison.candidate_origin)},
                      {"notes", encode_each("[]", comparison.notes, json_string)},
                      {"summary", shifts_table(comparison).render(Format::json)},
                      {"effects", effect_changes_table(comparison).render(Format::json)},
                      {"runs", pairs_table(comparison).render(Format::json)}}) +
         '\n';
}

std::string comparison_page(const Comparison& comparison) {
  Page page("Comparison", comparison.study.name, comparison.study.description);
  for (const ResponseChange& change : comparison.responses) {
    page.add_stat(change.response.name, verdict_of(change),
                  fmt::format("{} → {}", display(change.transform.inverse(change.baseline_mean)),
                              display(change.transform.inverse(change.candidate_mean))));
  }
  Html sessions = bullet_list(comparison_preamble(comparison));
  page.add_card("Sessions", "", sessions += cautions(comparison.notes));
  for (const ResponseChange& change : comparison.responses) {
    page.add_section(with_unit(change.response.name, change.response.unit));
    Html effects = bullet_list(change_findings(change));
    effects += html_table(changes_of({&change, 1}, Reader::person));
    page.add_card("What changed", "", effects, Page::Width::half);
    page.add_card("Each pair of runs", "", pairs_plot(comparison, change), Page::Width::half);
  }
  return page.render();
}

}  // namespace tilewise::report
