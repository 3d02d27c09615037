#include "report/study/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/csv.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/sequence/ledger.hpp"
#include "report/design_summary.hpp"

namespace tilewise::report {
namespace {

using RunState = doe::RunStatus::State;

constexpr std::size_t most_open_runs = 20;

std::string_view state_name(RunState state) {
  return doe::run_state_names.at(static_cast<std::size_t>(state));
}

ResultTable with_column(const ResultTable& table, std::string key, const std::vector<Cell>& cells) {
  std::vector<Column> columns = table.columns();
  columns.push_back({std::move(key)});
  ResultTable wider(std::move(columns));
  for (std::vector<Cell> row : table.rows()) {
    row.push_back(cells[wider.rows().size()]);
    wider.add_row(std::move(row));
  }
  return wider;
}

ResultTable as_data(const doe::Study& study, const ResultTable& sheet, bool partial) {
  std::vector<Column> columns = sheet.columns();
  const std::size_t own = columns.size() - study.factors.size() - study.responses.size();
  for (Column& column : std::span(columns).first(own)) {
    const std::string name = column.key + "_id";
    if (!name.starts_with("doe_") && doe::bookkeeping_column(study, name) == name)
      column.key = name;
  }
  ResultTable table(std::move(columns));
  const auto is_blank = [](const Cell& cell) {
    return std::holds_alternative<std::monostate>(cell.value());
  };
  for (const std::vector<Cell>& row : sheet.rows()) {
    if (partial || std::ranges::none_of(row, is_blank)) table.add_row(row);
  }
  return table;
}

/// With every digit.
std::string exact_text(const Cell& cell) {
  if (const auto* real = std::get_if<double>(&cell.value())) return fmt::format("{}", *real);
  if (const auto* text = std::get_if<std::string>(&cell.value())) return *text;
  return std::holds_alternative<std::monostate>(cell.value()) ? "" : display(cell);
}

std::string tsv_cell(const Cell& cell) {
  const std::string text = exact_text(cell);
  return std::holds_alternative<std::string>(cell.value()) ? csv_cell(text) : text;
}

/// No text can end its cell, or become a tag or a link.
std::string markdown_cell(const Cell& cell) {
  std::string text;
  for (const char c : display(exact_text(cell))) {
    if (c == '|' || c == '<' || c == '\\' || (c == '(' && text.ends_with(']'))) text += '\\';
    text += c;
  }
  return text;
}

}  // namespace

ResultTable status_table(const doe::Study& study, const doe::Design& design) {
  const auto state = [&](const doe::Run& run) {
    return Cell(state_name(doe::status_of(study, run.number).state));
  };
  return with_column(worksheet(study, design, true), doe::bookkeeping_column(study, "status"),
                     transformed(design.runs, state));
}

std::string status_summary(const doe::Study& study, const doe::Design& design) {
  std::map<RunState, std::size_t> counts{{RunState::done, 0}};
  doe::Design open;
  std::vector<Cell> states;
  std::string faults;
  for (const doe::Run& run : design.runs) {
    const doe::RunStatus status = doe::status_of(study, run.number);
    ++counts[status.state];
    if (status.state == RunState::done || open.runs.size() == most_open_runs) continue;
    open.runs.push_back(run);
    states.emplace_back(state_name(status.state));
    if (!status.fault.empty()) faults += display(status.fault) + '\n';
  }
  const std::size_t left = design.runs.size() - counts[RunState::done];
  std::string text = fmt::format("{}: {} of {} runs are done", display(study.name),
                                 counts[RunState::done], design.runs.size());
  for (const auto& [state, count] : counts) {
    if (state != RunState::done) text += fmt::format(", {} {}", count, state_name(state));
  }
  text += ".\n";
  for (const doe::Addition& addition : design.additions)
    text += fmt::format("Added: {}.\n", display(addition_text(addition)));
  if (left == 0) return text;
  text +=
      '\n' + with_column(design_table(study, open, true), "status", states).render(Format::table);
  if (left > states.size()) text += fmt::format("and {} more\n", left - states.size());
  return faults.empty() ? text : text + '\n' + faults;
}

ResultTable noted_worksheet(const doe::Study& study, const doe::Design& design, bool with_results) {
  return with_column(worksheet(study, design, with_results),
                     doe::bookkeeping_column(study, "notes"),
                     std::vector<Cell>(design.runs.size()));
}

ResultTable data_table(const doe::Study& study, const doe::Design& design, bool partial) {
  return as_data(study, worksheet(study, design, true), partial);
}

ResultTable blank_data_table(const doe::Study& study, const doe::Design& design) {
  return as_data(study, worksheet(study, design, false), true);
}

std::string sheet_text(const ResultTable& table, std::string_view format) {
  const bool is_tsv = format == "tsv";
  if (!is_tsv && format != "markdown") return table.render(parse_format(format));
  const auto line = [&](const std::vector<Cell>& cells) {
    return is_tsv ? join(transformed(cells, tsv_cell), "\t") + '\n'
                  : "| " + join(transformed(cells, markdown_cell), " | ") + " |\n";
  };
  std::string text =
      line(transformed(table.columns(), [](const Column& column) { return Cell(column.key); }));
  if (!is_tsv) text += line(std::vector<Cell>(table.columns().size(), "---"));
  for (const std::vector<Cell>& row : table.rows()) text += line(row);
  return text;
}

}  // namespace tilewise::report
