#include "report/study/sequence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace tilewise::report {
namespace {

std::string note_lines(const std::vector<std::string>& notes) {
  return notes.empty() ? "" : "\n" + sentence_lines(notes, "Note: ");
}

std::string power_heading(const analysis::Power& power, bool is_split) {
  const auto& [sigma, plot_sigma, delta, alpha, target] = power.question;
  return fmt::format(
      "The chance that {} runs show an effect of {} at p < {}, with a standard deviation of {}{}.",
      power.runs, display(delta), alpha, display(sigma),
      is_split ? fmt::format(" and of {} between whole plots", display(plot_sigma)) : "");
}

}  // namespace

ResultTable power_table(std::span<const ResponsePower> powers, Reader reader) {
  const double percent = 100 * powers.front().power.question.target;
  std::vector<Column> columns{{"term"},
                              {"df"},
                              {"error_df", {}, "error df"},
                              {"power", 3},
                              {"detectable", {}, fmt::format("effect for {:g}%", percent)},
                              {"copies_needed", {}, fmt::format("copies for {:g}%", percent)}};
  if (reader == Reader::program) columns.insert(columns.end(), {{"sigma"}, {"delta"}, {"alpha"}});
  ResponseTable table(reader, std::move(columns));
  for (const auto& [response, power, is_split] : powers) {
    for (const analysis::TermPower& term : power.terms) {
      std::vector<Cell> cells{term.name,
                              term.df,
                              term.error_df,
                              figure_cell(term.power),
                              figure_cell(term.detectable),
                              term.copies_needed};
      if (reader == Reader::program)
        cells.insert(cells.end(),
                     {power.question.sigma, power.question.delta, power.question.alpha});
      table.add(response, std::move(cells));
    }
  }
  return table.take();
}

std::string power_summary(std::span<const ResponsePower> powers) {
  std::vector<std::string> parts;
  for (const ResponsePower& each : powers) {
    std::string text = each.response.empty() ? "" : sentence_lines({"== " + each.response + " =="});
    text += power_heading(each.power, each.is_split) + "\n\n";
    text += power_table({&each, 1}, Reader::person).render(Format::table);
    parts.push_back(text + note_lines(each.power.notes));
  }
  return join(parts, "\n");
}

ResultTable predictions_table(Analyses analyses, std::span<const doe::Settings> points) {
  const doe::Study& study = analyses.front().sample->data->study;
  std::vector<Column> columns{{"value"}, {"ci_low"}, {"ci_high"}, {"pi_low"}, {"pi_high"}};
  add_factor_columns(columns, study);
  ResponseTable table(Reader::program, std::move(columns));
  for (const analysis::Analysis& analysis : analyses) {
    for (const doe::Settings& settings : points) {
      const auto [value, of_mean, of_run] =
          analysis.fit ? outcome_of(*analysis.fit, settings) : analysis::Outcome();
      std::vector<Cell> cells{figure_cell(value), figure_cell(of_mean.low),
                              figure_cell(of_mean.high), figure_cell(of_run.low),
                              figure_cell(of_run.high)};
      add_setting_cells(cells, study, settings);
      table.add(analysis.response->name, std::move(cells));
    }
  }
  return table.take();
}

ResultTable path_table(std::span<const analysis::SteepestPath> paths, Reader reader) {
  const doe::Study& study = paths.front().analysis->sample->data->study;
  std::vector<Column> columns{{"step"},
                              {"predicted"},
                              {"ci_low", {}, "95% from"},
                              {"ci_high", {}, "to"},
                              {"inside", {}, "in range"}};
  add_factor_columns(columns, study);
  ResponseTable table(reader, std::move(columns));
  for (const analysis::SteepestPath& path : paths) {
    for (int number = 0; const auto& [settings, outcome, inside] : path.steps) {
      std::vector<Cell> cells{number++, figure_cell(outcome.value),
                              figure_cell(outcome.of_mean.low), figure_cell(outcome.of_mean.high),
                              inside};
      add_setting_cells(cells, study, settings);
      table.add(path.analysis->response->name, std::move(cells));
    }
  }
  return table.take();
}

std::string path_summary(std::span<const analysis::SteepestPath> paths) {
  std::vector<std::string> parts;
  for (const analysis::SteepestPath& path : paths) {
    const std::string heading = fmt::format("== {}: steepest {} ==", path.analysis->response->name,
                                            path.ascends ? "ascent" : "descent");
    parts.push_back(sentence_lines({heading}) +
                    path_table({&path, 1}, Reader::person).render(Format::table) +
                    note_lines(path.notes));
  }
  return join(parts, "\n");
}

ResultTable suggestion_table(const doe::Suggestion& suggestion, Reader reader) {
  std::vector<Column> columns{{"suggested"}, {"runs"}, {"design"}, {"shows"}};
  if (reader == Reader::program) columns.insert(columns.end(), {{"settings"}, {"adaptive"}});
  ResultTable table(std::move(columns));
  for (const doe::DesignChoice& choice : suggestion.choices) {
    std::vector<Cell> cells{table.rows().size() == suggestion.chosen, choice.runs, choice.title,
                            choice.merit};
    if (reader == Reader::program)
      cells.insert(cells.end(),
                   {doe::members_text(choice.settings), doe::members_text(choice.batches)});
    table.add_row(std::move(cells));
  }
  return table;
}

std::string suggestion_summary(const doe::Suggestion& suggestion) {
  const doe::DesignChoice& choice = suggestion.choices[suggestion.chosen];
  std::string text = suggestion_table(suggestion, Reader::person).render(Format::table) +
                     "\n\"settings\": " + doe::members_text(choice.settings);
  if (!choice.batches.empty()) text += ",\n\"adaptive\": " + doe::members_text(choice.batches);
  return text + '\n';
}

}  // namespace tilewise::report
