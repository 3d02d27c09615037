#include "base/csv.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tilewise {
namespace {

/// Text that is guarded already is guarded again, so that reading gives back just what was written.
bool needs_formula_guard(std::string_view text) {
  const std::size_t first = text.find_first_not_of("' \t\r\n");
  if (first == std::string_view::npos) return false;
  return std::string_view("=+-@").find(text[first]) != std::string_view::npos && !to_real(text);
}

}  // namespace

bool CsvScanner::next() {
  while (!rest_.empty()) {
    scan_record();
    const bool is_fence = cells_.size() == 1 && cells_.front().starts_with("```");
    const bool is_blank = std::ranges::all_of(cells_, &std::string_view::empty);
    if (is_unclosed_ || (!is_fence && !is_blank)) return true;
  }
  return false;
}

void CsvScanner::scan_record() {
  const std::string_view start = rest_;
  line_ = next_line_++;
  content_.clear();
  ends_.clear();
  while (true) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (rest_.starts_with('"')) scan_quoted();
    scan_plain();
    ends_.push_back(content_.size());
    // One cell past the limit shows that it was passed.
    if (!rest_.starts_with(separator_) || ends_.size() > csv_column_limit) break;
    rest_.remove_prefix(1);
  }
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);

  cells_.clear();
  std::size_t begin = 0;
  for (const std::size_t end : ends_) {
    std::string_view cell = trim(std::string_view(content_).substr(begin, end - begin));
    if (cell.starts_with('\'') && needs_formula_guard(cell)) cell = trim(cell.substr(1));
    cells_.push_back(cell);
    begin = end;
  }
  is_comment_ = start.starts_with("# ") || (start.starts_with('#') && cells_.size() == 1);
}

void CsvScanner::scan_quoted() {
  while (rest_.starts_with('"')) {
    const std::size_t close = rest_.find('"', 1);
    is_unclosed_ = close == std::string_view::npos;
    const std::string_view piece = rest_.substr(1, close - 1);
    content_ += piece;
    next_line_ += std::ranges::count(piece, '\n');
    rest_.remove_prefix(is_unclosed_ ? rest_.size() : close + 1);
    if (rest_.starts_with('"')) content_ += '"';
  }
}

void CsvScanner::scan_plain() {
  const auto ends_cell = [&](char c) { return c == separator_ || c == '\n' || c == '\r'; };
  const std::size_t length = std::ranges::find_if(rest_, ends_cell) - rest_.begin();
  content_ += rest_.substr(0, length);
  rest_.remove_prefix(length);
}

std::string csv_cell(std::string_view text) {
  std::string cell = needs_formula_guard(text) ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  const bool is_plain = text.find_first_of(",;\t\"\r\n") == std::string_view::npos &&
                        trim(text) == text && !text.starts_with('#');
  return is_plain ? cell : '"' + cell + '"';
}

}  // namespace tilewise
