#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

/// Splits delimited text into records, passing over blank ones and code fences.
class CsvScanner {
 public:
  CsvScanner(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Moves to the next record; false at the end.
  bool next();

  /// Unquoted and trimmed, and valid until the next record.
  const std::vector<std::string_view>& cells() const { return cells_; }
  /// Where the record starts, from 1.
  std::size_t line() const { return line_; }
  /// Whether the record starts with "# ", or is one cell that starts with '#'.
  bool is_comment() const { return is_comment_; }
  /// Whether a quote was never closed, so that the record ran to the end of the text.
  bool is_unclosed() const { return is_unclosed_; }

 private:
  void scan_record();
  void scan_quoted();
  void scan_plain();

  std::string_view rest_;
  char separator_;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
  bool is_comment_ = false;
  bool is_unclosed_ = false;
  std::string content_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> cells_;
};

/// Text as one cell of comma-separated output. What a spreadsheet would run as a formula is written
/// after an apostrophe, which the scanner takes off again.
std::string csv_cell(std::string_view text);

constexpr std::size_t csv_column_limit = 16384;

}  // namespace tilewise
