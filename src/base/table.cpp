#include "base/table.hpp"

#include <algorithm>
#include <cmath>

#include "base/csv.hpp"
#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/numerals.hpp"
#include "base/table_layout.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr std::size_t table_size_limit = 1024 * mebibyte;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower(text)) != words.end();
}

bool looks_like_unit(std::string_view cell) {
  return cell == "-" || (cell.starts_with('(') && cell.ends_with(')')) ||
         (cell.starts_with('[') && cell.ends_with(']'));
}

std::span<const std::string_view> without_empty_tail(std::span<const std::string_view> cells) {
  while (!cells.empty() && cells.back().empty()) cells = cells.first(cells.size() - 1);
  return cells;
}

void check_record(const CsvScanner& scanner, std::string_view origin) {
  if (scanner.is_unclosed()) {
    reject("{}: line {}: a quote opens and never closes; is the file cut short?", origin,
           scanner.line());
  }
  if (scanner.cells().size() > csv_column_limit) {
    reject("{}: line {}: more than the limit of {} columns", origin, scanner.line(),
           csv_column_limit);
  }
}

std::optional<std::int64_t> whole_number(std::string_view plain) {
  if (const auto exact = to_integer(plain)) return exact;
  const auto value = to_real(plain);
  if (!value || *value != std::trunc(*value) || std::abs(*value) >= 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

/// The "| --- | ---: |" below a header.
bool is_markdown_rule(std::span<const std::string_view> cells) {
  return cells.size() > 2 && std::ranges::all_of(cells, [](std::string_view cell) {
           return cell.empty() ||
                  (cell.find("---") != cell.npos && cell.find_first_not_of("-:") == cell.npos);
         });
}

}  // namespace

Table Table::read(const std::filesystem::path& path, const std::vector<std::string>& required) {
  return parse(read_text(path, {.limit = table_size_limit}), path.string(), required);
}

Table Table::parse(std::string_view text, std::string origin,
                   const std::vector<std::string>& required) {
  Table table;
  table.origin_ = std::move(origin);
  if (text.size() > table_size_limit) reject("{} is past the limit of 1 GiB", table.origin_);
  std::string composed;
  if (may_have_loose_accents(text)) text = composed = compose_accents(text);
  const TableLayout layout = detect_layout(text, required);
  CsvScanner scanner(text, layout.separator);
  for (std::size_t i = 0; i < layout.records_above; ++i) scanner.next();
  table.read_header(scanner);
  for (const std::string& name : required) table.column(name);
  table.read_rows(scanner, text.size());
  table.drop_units();
  table.settle_decimal_marks(layout.separator);
  table.drop_totals();
  return table;
}

void Table::read_header(CsvScanner& scanner) {
  if (!scanner.next()) reject("{} is empty; expected a table with a header", origin_);
  check_record(scanner, origin_);
  const auto cells = without_empty_tail(scanner.cells());
  if (std::ranges::all_of(cells, is_numeral)) {
    reject("{}: line {} holds only numbers; add a header that names the columns", origin_,
           scanner.line());
  }
  for (std::string_view name : cells) {
    if (names_.empty() && name.starts_with("# ")) name.remove_prefix(2);  // As NumPy writes it.
    names_.push_back(name.empty() ? fmt::format("column {}", names_.size() + 1)
                                  : std::string(name));
  }
}

void Table::read_rows(CsvScanner& scanner, std::size_t text_size) {
  // Short rows are padded, which must not let a small file take all the memory.
  const std::size_t cell_limit = 2 * text_size + mebibyte;
  cells_.reserve(text_size);
  while (scanner.next()) {
    check_record(scanner, origin_);
    const auto cells = without_empty_tail(scanner.cells());
    if (scanner.is_comment() || (lines_.empty() && is_markdown_rule(cells))) continue;
    if (cells.size() > names_.size() || bounds_.size() > cell_limit) {
      reject("{}: line {} has {} cells, but the header names {}; {}", origin_, scanner.line(),
             cells.size(), names_.size(),
             cells.size() > names_.size()
                 ? "name every column, and put quotes around a cell that holds a separator"
                 : "too many rows are this short");
    }
    for (const std::string_view cell : cells) bounds_.push_back((cells_ += cell).size());
    bounds_.insert(bounds_.end(), names_.size() - cells.size(), cells_.size());
    lines_.push_back(scanner.line());
  }
}

void Table::drop_units() {
  if (rows() < 2) return;
  bool has_unit = false;
  int words = 0;
  int blanks = 0;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (is_number(0, i)) return;
    if (!is_number(1, i)) continue;
    has_unit |= looks_like_unit(text(0, i));
    ++(text(0, i).empty() ? blanks : words);
  }
  // Design-Expert writes units without brackets, and none under its counters.
  if (!has_unit && (words == 0 || blanks == 0 || words + blanks < 3)) return;
  note("{} holds units, and is left out", place(0));
  bounds_.erase(bounds_.begin(), bounds_.begin() + std::ssize(names_));
  lines_.erase(lines_.begin());
}

/// A column's own numbers decide, and failing those the rest of the table's.
void Table::settle_decimal_marks(char separator) {
  std::vector<DecimalMarkEvidence> by_column(names_.size());
  styles_.resize(names_.size());
  for (std::size_t row = 0; row < rows(); ++row) {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      by_column[i].add(text(row, i));
      if (!styles_[i].has_bare_integer)
        styles_[i].has_bare_integer = to_integer(text(row, i)).has_value();
    }
  }
  DecimalMarkEvidence overall;
  for (const DecimalMarkEvidence& evidence : by_column) overall.add(evidence);
  // Where commas split the cells, another column's "128,32" is as likely to be a list.
  const char shared = overall.mark() == separator ? '\0' : overall.mark().value_or('\0');
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const char mark = by_column[i].is_empty() ? shared : by_column[i].mark().value_or('\0');
    styles_[i].decimal_mark = mark;
    // Spreadsheets write semicolons just where the decimal mark is a comma.
    styles_[i].point_is_decimal = mark == '.' || (mark == '\0' && separator != ';');
  }
}

void Table::drop_totals() {
  if (rows() < 3) return;
  const std::size_t last = rows() - 1;
  bool is_labelled = false;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    is_labelled |= is_one_of(text(last, i), {"total", "total:", "totals", "grand total", "sum"});
  }
  for (std::size_t i = 0; is_labelled && i < names_.size(); ++i) {
    if (!last_row_is_sum(i)) continue;
    note("{} holds totals, and is left out", place(last));
    lines_.pop_back();
    return;
  }
}

bool Table::last_row_is_sum(std::size_t column) const {
  const std::size_t last = rows() - 1;
  if (!is_numeric(column) || is_missing(last, column)) return false;
  double sum = 0;
  for (std::size_t row = 0; row < last; ++row) {
    if (!is_missing(row, column)) sum += real(row, column);
  }
  return std::abs(real(last, column) - sum) < 1e-4 * std::abs(sum);
}

std::optional<std::size_t> Table::find(std::string_view name) const {
  const bool is_exact = std::ranges::find(names_, name) != names_.end();
  const std::string essence = name_essence(name);
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (is_exact ? names_[i] != name : name_essence(names_[i]) != essence) continue;
    if (found) {
      reject("{}: columns {} and {} are both named {}; rename one", origin_, *found + 1, i + 1,
             in_quotes(name));
    }
    found = i;
  }
  return found;
}

std::size_t Table::column(std::string_view name) const {
  if (const auto found = find(name)) return *found;
  std::vector<std::string> shown;
  for (const std::string& other : names_) {
    if (shown.size() < 30) shown.push_back(in_quotes(other));
  }
  reject("{} has no column {} among {}{}{}", origin_, in_quotes(name), join(shown, ", "),
         shown.size() < names_.size() ? "..." : "", did_you_mean(name, names_));
}

std::string_view Table::text(std::size_t row, std::size_t column) const {
  const std::size_t cell = row * names_.size() + column;
  return std::string_view(cells_).substr(bounds_[cell], bounds_[cell + 1] - bounds_[cell]);
}

/// The cell as programs spell numbers, or "" if it is no number.
std::string Table::numeral(std::size_t row, std::size_t column, bool whole) const {
  const std::string_view cell = text(row, column);
  const auto with_point = plain_numeral(cell, '.');
  const auto with_comma = plain_numeral(cell, ',');
  if (!with_point || !with_comma || with_point == with_comma) {
    return with_point.value_or(with_comma.value_or(""));
  }
  const NumberStyle& style = styles_[column];
  if (style.decimal_mark != '\0') return style.decimal_mark == '.' ? *with_point : *with_comma;
  if (style.point_is_decimal && cell.find('.') != std::string_view::npos) return *with_point;
  const auto [thousands, decimal] =
      std::ranges::minmax(*with_point, *with_comma, {}, &std::string::size);
  if (whole && (style.has_bare_integer || !whole_number(decimal))) return thousands;
  reject("{}: {} could mean {} or {}; write {}0 or {}", place(row, column), in_quotes(cell),
         decimal, thousands, decimal, thousands);
}

std::int64_t Table::integer(std::size_t row, std::size_t column) const {
  if (const auto value = to_integer(text(row, column))) return *value;
  const std::string plain = numeral(row, column, true);
  if (const auto value = whole_number(plain)) return *value;
  const bool is_huge = std::abs(to_real(plain).value_or(0)) >= 0x1p53;
  expected(row, column, is_huge ? "a whole number that fits 64 bits" : "a whole number");
}

double Table::real(std::size_t row, std::size_t column) const {
  if (styles_[column].point_is_decimal) {
    if (const auto value = to_real(text(row, column))) return *value;
  }
  if (const auto value = to_real(numeral(row, column, false))) return *value;
  expected(row, column, "a finite number");
}

std::size_t Table::keyword(std::size_t row, std::size_t column,
                           std::span<const std::string_view> choices) const {
  const auto found = std::ranges::find(choices, lower(text(row, column)), lower);
  if (found == choices.end()) expected(row, column, "one of " + join(choices, ", "));
  return found - choices.begin();
}

bool Table::is_missing(std::size_t row, std::size_t column) const {
  const std::string_view cell = text(row, column);
  return cell.size() <= 4 && is_one_of(cell, {"", "na", "n/a", "#n/a", "nan", "null"});
}

bool Table::is_number(std::size_t row, std::size_t column) const {
  return is_numeral(text(row, column));
}

bool Table::is_numeric(std::size_t column) const {
  bool has_number = false;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (is_number(row, column)) {
      has_number = true;
    } else if (!is_missing(row, column)) {
      return false;
    }
  }
  return has_number;
}

std::vector<double> Table::reals(std::size_t column) const {
  std::vector<double> values(rows());
  for (std::size_t row = 0; row < rows(); ++row) values[row] = real(row, column);
  return values;
}

std::string Table::place(std::size_t row) const {
  return fmt::format("{}: line {}", origin_, lines_[row]);
}

std::string Table::place(std::size_t row, std::size_t column) const {
  return fmt::format("{}, column {}", place(row), in_quotes(names_[column]));
}

void Table::expected(std::size_t row, std::size_t column, std::string_view what) const {
  const std::string_view cell = text(row, column);
  reject("{}: expected {}, got {}", place(row, column), what,
         cell.empty() ? "an empty cell" : in_quotes(cell));
}

}  // namespace tilewise
