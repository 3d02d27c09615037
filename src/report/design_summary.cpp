#include "report/design_summary.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "doe/observations.hpp"
#include "doe/sequence/ledger.hpp"
#include "store/encoding.hpp"

namespace tilewise::report {
namespace {

Cell level_cell(const doe::Factor& factor, double setting, bool for_people) {
  // A table for people would round a real number, and they may have to dial it in.
  if (!factor.numeric()) return factor.text(setting);
  if (const auto whole = to_integer(factor.text(setting))) return *whole;
  return for_people ? Cell(factor.text(setting)) : Cell(setting);
}

struct RunColumns {
  bool for_people = false;
  bool responses = false;
  bool results = false;
};

ResultTable tabulate_runs(const doe::Study& study, const doe::Design& design,
                          const RunColumns& wanted) {
  const bool split = study.design.operation == doe::Operation::split_plot;
  const bool blocked = !wanted.for_people || design.runs.back().block > 1;
  std::vector<Column> columns{{doe::bookkeeping_column(study, "run")}};
  if (blocked) columns.push_back({doe::bookkeeping_column(study, "block")});
  if (split) columns.push_back({doe::bookkeeping_column(study, "whole_plot")});
  for (const doe::Factor& factor : study.factors) columns.push_back({factor.name});
  for (const doe::Response& response : study.responses) {
    if (wanted.responses) columns.push_back({response.name});
  }
  ResultTable table(std::move(columns));
  for (const doe::Run& run : design.runs) {
    std::vector<Cell> cells{run.number};
    if (blocked) cells.emplace_back(run.block);
    if (split) cells.emplace_back(run.whole_plot);
    for (std::size_t i = 0; i < run.settings.size(); ++i) {
      cells.push_back(level_cell(study.factors[i], run.settings[i], wanted.for_people));
    }
    if (wanted.responses) {
      const doe::ResponseValues values = wanted.results
                                             ? doe::status_of(study, run.number).values
                                             : doe::ResponseValues(study.responses.size());
      cells.insert(cells.end(), values.begin(), values.end());
    }
    table.add_row(std::move(cells));
  }
  return table;
}

ResultTable factor_table(const doe::Study& study) {
  constexpr std::array kinds{"categorical", "ordinal", "continuous"};
  ResultTable table({{"factor"}, {"type"}, {"levels"}, {"unit"}});
  for (const doe::Factor& factor : study.factors) {
    table.add_row({factor.name, kinds.at(static_cast<std::size_t>(factor.kind)),
                   join(factor.levels, ", "), factor.unit});
  }
  for (const auto& [name, value] : study.fixed_factors) table.add_row({name, "fixed", value, ""});
  return table;
}

ResultTable goal_table(const doe::Study& study) {
  constexpr std::array goals{"maximize", "minimize", "target"};
  ResultTable table({{"response"}, {"goal"}, {"target"}, {"weight"}, {"unit"}});
  for (const doe::Response& response : study.responses) {
    table.add_row({response.name, goals.at(static_cast<std::size_t>(response.goal)),
                   response.target, response.weight, response.unit});
  }
  return table;
}

std::string_view model_name(const doe::ModelCoverage& model) {
  return doe::model_order_names.at(static_cast<std::size_t>(model.order));
}

std::string first_few(std::span<const std::string> names, std::size_t most,
                      std::string_view separator) {
  if (names.size() <= most) return join(names, separator);
  return fmt::format("{}{}({} more)", join(names.first(most), separator), separator,
                     names.size() - most);
}

ResultTable coverage_table(const doe::Assessment& assessment) {
  ResultTable table(
      {{"model"}, {"coefficients"}, {"estimable"}, {"error df"}, {"cannot be estimated"}});
  for (const doe::ModelCoverage& model : assessment.models) {
    table.add_row({model_name(model), model.coefficients, model.rank, model.error_degrees,
                   first_few(model.lost_terms, 4, ", ")});
  }
  return table;
}

std::string resolution_text(int resolution) {
  constexpr std::array numerals{"III", "IV", "V",  "VI",  "VII", "VIII",
                                "IX",  "X",  "XI", "XII", "XIII"};
  constexpr std::array meanings{
      "main effects are confounded with two-factor interactions",
      "main effects are clear of two-factor interactions, which are confounded with each other",
      "main effects and two-factor interactions are all clear of each other"};
  return fmt::format("{}: {}", numerals.at(resolution - 3),
                     meanings.at(std::min(resolution, 5) - 3));
}

std::string alias_text(const doe::Assessment& assessment) {
  std::vector<std::string> lines;
  for (const std::vector<std::string>& set : assessment.aliases)
    lines.push_back(first_few(set, 8, " = "));
  if (assessment.partial_aliasing >= 0.005) {
    lines.push_back(
        fmt::format("Main effects correlate with two-factor interactions by up to {:.2f}.",
                    assessment.partial_aliasing));
  }
  if (lines.empty()) {
    return assessment.models.size() > 1
               ? "\nNo main effect, two-factor interaction or square is an alias of another.\n"
               : "";
  }
  return "\nAliases\n  " + first_few(lines, 64, "\n  ") + "\n";
}

}  // namespace

std::string addition_text(const doe::Addition& addition) {
  return fmt::format("{}, runs {} to {}", addition.method, addition.first_run, addition.last_run);
}

ResultTable design_table(const doe::Study& study, const doe::Design& design, bool for_people) {
  return tabulate_runs(study, design, {.for_people = for_people});
}

ResultTable worksheet(const doe::Study& study, const doe::Design& design, bool with_results) {
  return tabulate_runs(study, design, {.responses = true, .results = with_results});
}

std::string design_summary(const doe::Study& study, const doe::Design& design,
                           const doe::Assessment& assessment) {
  std::string text = display(study.name) + "\n\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<12}{}\n", label, display(value));
  };
  add("Design", fmt::format("{} ({})", design.title, name_of(study.design.operation)));
  for (const doe::Addition& addition : design.additions) add("Added", addition_text(addition));
  const int blocks = design.runs.back().block;
  add("Runs",
      fmt::format("{}{}, {} of them distinct and {} at the centre", design.runs.size(),
                  blocks > 1 ? fmt::format(" in {} blocks", blocks) : "", assessment.distinct_runs,
                  std::ranges::count_if(design.runs, &doe::Run::center)));
  add("Order", design.seed || design.unseeded ? "shuffled by " + order_origin(design) : "standard");
  if (assessment.resolution) add("Resolution", resolution_text(*assessment.resolution));
  for (const Expression& constraint : study.constraints) add("Constraint", constraint.text());
  for (const std::string& note : design.notes) add("Note", note);
  if (assessment.models.empty())
    add("Note", "The design is too large to work out what it can estimate.");

  for (const ResultTable& table :
       {factor_table(study), goal_table(study), coverage_table(assessment)}) {
    if (!table.rows().empty()) text += "\n" + table.render(Format::table);
  }
  return text + alias_text(assessment) + "\n" +
         tabulate_runs(study, design, {.for_people = true}).render(Format::table);
}

std::string design_json(const doe::Study& study, const doe::Design& design,
                        const doe::Assessment& assessment) {
  const auto or_null = [](const auto& number) { return number ? std::to_string(*number) : "null"; };
  const auto encode_model = [](const doe::ModelCoverage& model) {
    return fmt::format(
        R"({{"model":"{}","coefficients":{},"estimable":{},"error_df":{},"lost_terms":{}}})",
        model_name(model), model.coefficients, model.rank, model.error_degrees,
        encode_strings(model.lost_terms));
  };
  const auto encode_addition = [](const doe::Addition& addition) {
    return fmt::format(R"({{"method":{},"first_run":{},"last_run":{}}})",
                       json_string(addition.method), addition.first_run, addition.last_run);
  };
  const JsonMembers members{{"name", json_string(study.name)},
                            {"operation", json_string(name_of(study.design.operation))},
                            {"design", json_string(design.title)},
                            {"seed", or_null(design.seed)},
                            {"resolution", or_null(assessment.resolution)},
                            {"notes", encode_strings(design.notes)},
                            {"additions", encode_each("[]", design.additions, encode_addition)},
                            {"responses", goal_table(study).render(Format::json)},
                            {"models", encode_each("[]", assessment.models, encode_model)},
                            {"aliases", encode_each("[]", assessment.aliases, encode_strings)},
                            {"partial_aliasing", fmt::format("{}", assessment.partial_aliasing)},
                            {"runs", design_table(study, design).render(Format::json)}};
  return json_object(members, "  ") + '\n';
}

}  // namespace tilewise::report
