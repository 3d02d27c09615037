#include "report/study/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace tilewise::report {
namespace {

using analysis::Analysis;
using analysis::Candidate;
using analysis::Effect;
using analysis::Optimum;

constexpr std::size_t most_shown_levels = 8;

const doe::Study& study_of(const Analysis& analysis) { return analysis.sample->data->study; }

std::string effect_remark(const Analysis& analysis, const Effect& effect) {
  std::vector<std::string> remarks;
  if (effect.term.is_main_effect() && !std::isnan(effect.from)) {
    const doe::Factor& factor = study_of(analysis).factors[effect.term.parts.front().factor];
    remarks.push_back(setting_text(factor, effect.from) + " → " + setting_text(factor, effect.to));
  }
  if (effect.squares.df > 1 && !std::isnan(effect.size))
    remarks.emplace_back("range of adjusted means");
  if (!effect.aliases.empty()) {
    const std::span shown =
        std::span(effect.aliases).first(std::min<std::size_t>(effect.aliases.size(), 4));
    remarks.push_back("aliased with " + join(shown, ", ") +
                      (shown.size() < effect.aliases.size() ? ", …" : ""));
  }
  return join(remarks, "; ");
}

/// How much worse than its best run a response is.
double sacrifice(const doe::Response& response, double ideal, double value) {
  if (response.target)
    return std::abs(value - *response.target) - std::abs(ideal - *response.target);
  return response.goal == doe::Response::Goal::maximize ? ideal - value : value - ideal;
}

Cell interval_cell(analysis::Interval interval) {
  if (std::isnan(interval.low) || std::isnan(interval.high)) return {};
  return display(interval.low) + " to " + display(interval.high);
}

/// Enough that rounding no coefficient moves a prediction by a millionth of the response's spread.
int equation_decimals(Analyses analyses) {
  double finest = 1;
  for (const Analysis& analysis : analyses) {
    for (const analysis::Coefficient& coefficient : analysis.equation)
      finest =
          std::min(finest, 1e-6 * std::sqrt(analysis.sample->total.mean()) / coefficient.reach);
  }
  return static_cast<int>(std::ceil(-std::log10(std::max(finest, 1e-300))));
}

void add_optimum_rows(ResultTable& table, const Optimum& optimum, const Candidate& candidate,
                      int rank) {
  for (std::size_t r = 0; r < optimum.analyses.size(); ++r) {
    const Analysis& analysis = *optimum.analyses[r];
    const auto& [value, of_mean, of_run] = candidate.responses[r];
    std::vector<Cell> cells{analysis.response->name,
                            rank > 0 ? "observed" : "predicted",
                            rank > 0 ? Cell(rank) : Cell(),
                            candidate.run > 0 ? Cell(candidate.run) : Cell(),
                            figure_cell(value),
                            figure_cell(of_mean.low),
                            figure_cell(of_mean.high),
                            figure_cell(of_run.low),
                            figure_cell(of_run.high),
                            optimum.is_compromise() ? Cell(candidate.desirabilities[r]) : Cell(),
                            figure_cell(candidate.overall),
                            figure_cell(sacrifice(*analysis.response, optimum.ideals[r], value))};
    add_setting_cells(cells, study_of(analysis), candidate.settings);
    table.add_row(std::move(cells));
  }
}

}  // namespace

std::string titled(std::string_view title, const ResultTable& table) {
  if (table.rows().empty()) return {};
  return fmt::format("\n{}\n{}", title, table.render(Format::table));
}

std::string sentence_lines(const std::vector<std::string>& sentences, std::string_view prefix) {
  std::string text;
  for (const std::string& sentence : sentences)
    text += fmt::format("{}{}\n", prefix, display(sentence));
  return text;
}

Cell p_cell(double p, Reader reader) {
  return figure_cell(reader == Reader::program ? p : to_real(fmt::format("{:.2g}", p)).value_or(p));
}

void add_factor_columns(std::vector<Column>& columns, const doe::Study& study) {
  for (const doe::Factor& factor : study.factors) {
    const bool is_taken =
        factor.name == "response" || std::ranges::count(columns, factor.name, &Column::key) > 0;
    columns.push_back({(is_taken ? "factor." : "") + factor.name, {}, factor.name});
  }
}

void add_setting_cells(std::vector<Cell>& cells, const doe::Study& study,
                       const doe::Settings& settings) {
  for (std::size_t f = 0; f < settings.size(); ++f)
    cells.push_back(level_cell(study.factors[f], settings[f]));
}

Cell figure_cell(double value) { return std::isnan(value) ? Cell() : Cell(value); }

Cell level_cell(const doe::Factor& factor, double setting) {
  if (std::isnan(setting)) return {};
  if (!factor.numeric()) return factor.text(setting);
  const bool is_whole = setting == std::round(setting) && std::abs(setting) < 1e15;
  return is_whole ? Cell(std::llround(setting)) : Cell(setting);
}

std::string setting_text(const doe::Factor& factor, double setting) {
  if (!factor.numeric() || std::ranges::count(factor.numbers, setting) > 0)
    return display(factor.text(setting));
  // Four digits of the range, wherever the range lies.
  const double unit = std::pow(10, std::floor(std::log10(factor.high() - factor.low())) - 3);
  return fmt::format("{:.12g}", std::round(setting / unit) * unit + 0.0);
}

std::string run_text(const doe::Study& study, const doe::Settings& settings) {
  std::vector<std::string> pairs;
  for (std::size_t f = 0; f < settings.size(); ++f) {
    if (!std::isnan(settings[f]))
      pairs.push_back(study.factors[f].name + "=" + setting_text(study.factors[f], settings[f]));
  }
  return join(pairs, ", ");
}

std::string with_unit(const std::string& name, const std::string& unit) {
  return unit.empty() || lower(unit) == lower(name) ? name : fmt::format("{} ({})", name, unit);
}

std::string fitted_label(const Analysis& analysis) {
  return with_unit(analysis.fitted_name(),
                   analysis.sample->transform.is_identity() ? analysis.response->unit : "");
}

ResultTable effects_table(Analyses analyses, Reader reader) {
  std::vector<Column> columns{{"term"},
                              {"effect"},
                              {"std_error", {}, "std error"},
                              {"p_value", {}, "p"},
                              {"pct_ss", 2, "% of variation"}};
  if (reader == Reader::person) columns.push_back({"", {}, " "});
  ResponseTable table(reader, std::move(columns));
  for (const Analysis& analysis : analyses) {
    std::vector<const Effect*> effects;
    if (reader == Reader::person) effects = analysis.ranked_effects();
    for (const Effect& effect : analysis.effects) {
      if (reader == Reader::program || effect.squares.df == 0) effects.push_back(&effect);
    }
    for (const Effect* effect : effects) {
      std::vector<Cell> cells{effect->name, figure_cell(effect->size),
                              figure_cell(effect->std_error), p_cell(effect->p_value, reader),
                              figure_cell(effect->percent)};
      if (reader == Reader::person) cells.emplace_back(effect_remark(analysis, *effect));
      table.add(analysis.name, std::move(cells));
    }
  }
  return table.take();
}

ResultTable anova_table(Analyses analyses, Reader reader) {
  ResponseTable table(reader, {{"source"},
                               {"df"},
                               {"sum_sq", {}, "sum of squares"},
                               {"mean_sq", {}, "mean square"},
                               {"f", {}, "F"},
                               {"p_value", {}, "p"}});
  for (const Analysis& analysis : analyses) {
    for (const auto& [source, squares, f, p] : analysis.anova) {
      table.add(analysis.name, {source, squares.df, squares.sum, figure_cell(squares.mean()),
                                figure_cell(f), p_cell(p, reader)});
    }
  }
  return table.take();
}

ResultTable levels_table(Analyses analyses, Reader reader) {
  ResponseTable table(reader, {{"factor"},
                               {"level"},
                               {"runs"},
                               {"mean"},
                               {"std_dev", {}, "std dev"},
                               {"min"},
                               {"max"},
                               {"adjusted_mean", {}, "adjusted mean"}});
  for (const Analysis& analysis : analyses) {
    for (const analysis::LevelSummary& level : analysis.levels) {
      const doe::Factor& factor = study_of(analysis).factors[level.factor];
      table.add(analysis.name, {factor.name,
                                reader == Reader::person ? setting_text(factor, level.setting)
                                                         : factor.text(level.setting),
                                level.runs, level.mean, figure_cell(level.std_dev), level.least,
                                level.most, figure_cell(level.adjusted_mean)});
    }
  }
  return table.take();
}

ResultTable equation_table(Analyses analyses, Reader reader) {
  ResponseTable table(
      reader,
      {{"term"}, {"coefficient", equation_decimals(analyses)}, {"std_error", {}, "std error"}});
  for (const Analysis& analysis : analyses) {
    for (const auto& [term, estimate, reach] : analysis.equation)
      table.add(analysis.name,
                {term, figure_cell(estimate.value), figure_cell(estimate.std_error)});
  }
  return table.take();
}

ResultTable goodness_table(Analyses analyses, Reader reader) {
  ResponseTable table(reader, {{"runs"},
                               {"mean"},
                               {"r2", 4, "R²"},
                               {"adj_r2", 4, "adjusted R²"},
                               {"pred_r2", 4, "predicted R²"},
                               {"rmse", {}, "RMS error"},
                               {"df_resid", {}, "residual df"}});
  for (const Analysis& analysis : analyses) {
    if (!analysis.fit) continue;
    table.add(analysis.name,
              {analysis.sample->runs.size(), static_cast<double>(analysis.sample->mean),
               analysis.r2, figure_cell(analysis.adjusted_r2), figure_cell(analysis.predicted_r2),
               figure_cell(analysis.rmse), analysis.fit->residual().df});
  }
  return table.take();
}

ResultTable further_runs_table(Analyses analyses, Reader reader) {
  const doe::Study& study = study_of(analyses.front());
  std::vector<Column> columns;
  add_factor_columns(columns, study);
  ResponseTable table(reader, std::move(columns));
  for (const Analysis& analysis : analyses) {
    for (const doe::Settings& settings : analysis.shortfall.runs) {
      std::vector<Cell> cells;
      add_setting_cells(cells, study, settings);
      table.add(analysis.name, std::move(cells));
    }
  }
  return table.take();
}

ResultTable factors_table(const analysis::Dataset& data) {
  ResultTable table({{"factor"}, {"levels"}, {"", {}, " "}});
  for (const doe::Factor& factor : data.study.factors) {
    const std::string levels =
        factor.levels.size() <= most_shown_levels
            ? join(factor.levels, factor.continuous() && factor.levels.size() == 2 ? " to " : ", ")
            : fmt::format("{} … {} ({} levels)", factor.levels.front(), factor.levels.back(),
                          factor.levels.size());
    table.add_row({with_unit(factor.name, factor.unit), levels, factor.description});
  }
  return table;
}

ResultTable runs_table(const analysis::Dataset& data, std::size_t most) {
  const bool has_blocks =
      std::ranges::any_of(data.runs, [](const doe::Run& run) { return run.block > 1; });
  const bool has_plots = data.runs.front().whole_plot > 0;
  std::vector<Column> columns{{"run"}};
  if (has_blocks) columns.push_back({"block"});
  if (has_plots) columns.push_back({"whole plot"});
  add_factor_columns(columns, data.study);
  for (const doe::Response& response : data.study.responses) columns.push_back({response.name});
  ResultTable table(std::move(columns));
  for (std::size_t i = 0; i < std::min(most, data.runs.size()); ++i) {
    std::vector<Cell> cells{data.runs[i].number};
    if (has_blocks) cells.emplace_back(data.runs[i].block);
    if (has_plots) cells.emplace_back(data.runs[i].whole_plot);
    add_setting_cells(cells, data.study, data.runs[i].settings);
    for (const std::vector<double>& values : data.values) cells.push_back(figure_cell(values[i]));
    table.add_row(std::move(cells));
  }
  return table;
}

ResultTable best_runs_table(const Optimum& optimum) {
  const doe::Study& study = study_of(*optimum.analyses.front());
  std::vector<Column> columns{{"run"}};
  if (optimum.is_compromise()) columns.push_back({"desirability", 4, "D"});
  for (const Analysis* analysis : optimum.analyses) columns.push_back({analysis->response->name});
  add_factor_columns(columns, study);
  ResultTable table(std::move(columns));
  for (const Candidate& candidate : optimum.observed) {
    std::vector<Cell> cells{candidate.run};
    if (optimum.is_compromise()) cells.emplace_back(candidate.overall);
    for (const analysis::Outcome& response : candidate.responses)
      cells.emplace_back(response.value);
    add_setting_cells(cells, study, candidate.settings);
    table.add_row(std::move(cells));
  }
  return table;
}

ResultTable candidate_table(const Optimum& optimum, const Candidate& candidate) {
  const bool is_predicted = optimum.predicted && &candidate == &*optimum.predicted;
  std::vector<Column> columns{{"response"}, {is_predicted ? "predicted" : "observed"}};
  if (is_predicted) columns.insert(columns.end(), {{"95% for the mean"}, {"95% for one run"}});
  if (optimum.is_compromise())
    columns.insert(columns.end(), {{"desirability", 3}, {"best run"}, {"gives up"}});
  ResultTable table(std::move(columns));
  for (std::size_t r = 0; r < optimum.analyses.size(); ++r) {
    const doe::Response& response = *optimum.analyses[r]->response;
    const auto& [value, of_mean, of_run] = candidate.responses[r];
    std::vector<Cell> cells{with_unit(response.name, response.unit), figure_cell(value)};
    if (is_predicted) cells.insert(cells.end(), {interval_cell(of_mean), interval_cell(of_run)});
    if (optimum.is_compromise()) {
      const double ideal = optimum.ideals[r];
      const double loss = sacrifice(response, ideal, value);
      const std::string share =
          ideal == 0 ? "" : fmt::format(" ({:.1f}%)", 100 * loss / std::abs(ideal));
      cells.insert(cells.end(), {candidate.desirabilities[r], ideal,
                                 loss > 0 ? display(loss) + share : "nothing"});
    }
    table.add_row(std::move(cells));
  }
  return table;
}

ResultTable optima_table(std::span<const Optimum> optima) {
  std::vector<Column> columns{{"response"},
                              {"kind"},
                              {"rank"},
                              {"run"},
                              {"value"},
                              {"ci_low"},
                              {"ci_high"},
                              {"pi_low"},
                              {"pi_high"},
                              {"desirability"},
                              {"overall_desirability"},
                              {"gives_up"}};
  add_factor_columns(columns, study_of(*optima.front().analyses.front()));
  ResultTable table(std::move(columns));
  for (const Optimum& optimum : optima) {
    int rank = 0;
    for (const Candidate& candidate : optimum.observed)
      add_optimum_rows(table, optimum, candidate, ++rank);
    if (optimum.predicted) add_optimum_rows(table, optimum, *optimum.predicted, 0);
  }
  return table;
}

}  // namespace tilewise::report
