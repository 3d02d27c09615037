#include "report/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/csv.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace tilewise::report {
namespace {

std::string real_for_people(double value, std::optional<int> decimals) {
  if (decimals) return fmt::format("{:.{}f}", value, *decimals);
  const bool has_many_digits = std::abs(value) >= 1e3 && std::abs(value) < 1e12;
  return has_many_digits ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

/// Control characters would break the layout, or command the terminal.
std::string without_controls(std::string text) {
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7F; };
  std::ranges::replace_if(text, is_control, ' ');
  return text;
}

std::size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string cell_for_programs(const Cell& cell, Format format) {
  const bool is_json = format == Format::json;
  const Cell::Value& value = cell.value();
  if (const auto* text = std::get_if<std::string>(&value)) {
    return is_json ? json_string(*text) : csv_cell(*text);
  }
  if (const auto* flag = std::get_if<bool>(&value)) {
    return is_json ? fmt::format("{}", *flag) : fmt::format("{:d}", *flag);
  }
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && (!is_json || std::isfinite(*real))) return fmt::format("{}", *real);
  return is_json ? "null" : "";
}

}  // namespace

const std::vector<std::string>& format_names() {
  static const std::vector<std::string> names{"table", "csv", "json"};
  return names;
}

Format parse_format(std::string_view name) {
  const auto found = std::ranges::find(format_names(), lower(name));
  if (found == format_names().end()) {
    reject("--format: expected table, csv or json, got {}", in_quotes(name));
  }
  return static_cast<Format>(found - format_names().begin());
}

std::string display(const Cell& cell, std::optional<int> decimals) {
  const Cell::Value& value = cell.value();
  if (const auto* text = std::get_if<std::string>(&value)) return without_controls(*text);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return real_for_people(*real, decimals);
  return "-";
}

void ResultTable::add_row(std::vector<Cell> cells) {
  if (cells.size() != columns_.size()) {
    fail("a row of {} cells was added to a table of {} columns", cells.size(), columns_.size());
  }
  rows_.push_back(std::move(cells));
}

std::string ResultTable::render(Format format) const {
  if (format == Format::table) return aligned();
  return format == Format::csv ? csv() : json();
}

void ResultTable::print(Format format) const {
  const std::string text = render(format);
  std::fwrite(text.data(), 1, text.size(), stdout);
}

std::string ResultTable::aligned() const {
  std::vector<std::string> lines(rows_.size() + 1);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    std::vector<std::string> texts{display(column.heading.empty() ? column.key : column.heading)};
    bool has_text = false;
    for (const auto& row : rows_) {
      texts.push_back(display(row[i], column.decimals));
      has_text |= std::holds_alternative<std::string>(row[i].value());
    }
    const std::size_t width = character_count(std::ranges::max(texts, {}, character_count));
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string padding(width - character_count(texts[line]), ' ');
      lines[line] += (has_text ? texts[line] + padding : padding + texts[line]) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string ResultTable::csv() const {
  std::vector<std::string> cells(columns_.size());
  std::ranges::transform(columns_, cells.begin(), csv_cell, &Column::key);
  std::string text = join(cells, ",") + '\n';
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) cells[i] = cell_for_programs(row[i], Format::csv);
    text += join(cells, ",") + '\n';
  }
  return text;
}

std::string ResultTable::json() const {
  std::vector<std::string> keys(columns_.size());
  std::ranges::transform(columns_, keys.begin(), json_string, &Column::key);
  std::vector<std::string> members(columns_.size());
  std::vector<std::string> objects;
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      members[i] = keys[i] + ": " + cell_for_programs(row[i], Format::json);
    }
    objects.push_back("  {" + join(members, ", ") + "}");
  }
  return objects.empty() ? "[]\n" : "[\n" + join(objects, ",\n") + "\n]\n";
}

}  // namespace tilewise::report
