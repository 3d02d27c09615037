#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

class CsvScanner;

/// A table with a header, read as people save them: split by commas, semicolons, tabs or bars;
/// gzipped or not; in any encoding of `read_text`; with titles above, blank rows, comments, a row
/// of units or of totals, and either decimal mark. Rows count from 0, below the header. Each
/// InputError names the file, the line and the column.
class Table {
 public:
  /// The `required` columns must be there, and show which line is the header.
  static Table read(const std::filesystem::path& path,
                    const std::vector<std::string>& required = {});
  static Table parse(std::string_view text, std::string origin,
                     const std::vector<std::string>& required = {});

  const std::string& origin() const { return origin_; }
  const std::vector<std::string>& names() const { return names_; }
  std::size_t rows() const { return lines_.size(); }

  /// Takes the exact name, or else one that differs only in case, spaces, '_' and '-'.
  std::optional<std::size_t> find(std::string_view name) const;
  /// As `find`, but the column must be there.
  std::size_t column(std::string_view name) const;

  std::string_view text(std::size_t row, std::size_t column) const;
  /// Takes "4096", "4096.0", "4.096e3" and "4,096".
  std::int64_t integer(std::size_t row, std::size_t column) const;
  /// A finite number. A spelling that the rest of the file leaves ambiguous is refused.
  double real(std::size_t row, std::size_t column) const;
  /// The index of the choice that the cell spells, in any case.
  std::size_t keyword(std::size_t row, std::size_t column,
                      std::span<const std::string_view> choices) const;

  /// Whether the cell is empty, or says NA, n/a, #N/A, NaN or null.
  bool is_missing(std::size_t row, std::size_t column) const;
  bool is_number(std::size_t row, std::size_t column) const;
  /// Whether a column has numbers, and nothing else but missing cells.
  bool is_numeric(std::size_t column) const;
  std::vector<double> reals(std::size_t column) const;

  /// "runs.csv: line 12" and "runs.csv: line 12, column 'gflops'", to start an error with.
  std::string place(std::size_t row) const;
  std::string place(std::size_t row, std::size_t column) const;
  /// Throws InputError: "<place>: expected <what>, got <the cell>".
  [[noreturn]] void expected(std::size_t row, std::size_t column, std::string_view what) const;

 private:
  Table() = default;

  void read_header(CsvScanner& scanner);
  void read_rows(CsvScanner& scanner, std::size_t text_size);
  void drop_units();
  void settle_decimal_marks(char separator);
  void drop_totals();
  bool last_row_is_sum(std::size_t column) const;
  std::string numeral(std::size_t row, std::size_t column, bool whole) const;

  /// What a column's "1.234" and "1,234" mean.
  struct NumberStyle {
    /// As the file's numbers show it, or 0.
    char decimal_mark = '\0';
    bool point_is_decimal = false;
    bool has_bare_integer = false;
  };

  std::string origin_;
  std::vector<std::string> names_;
  std::vector<NumberStyle> styles_;
  /// Every cell's text, row by row. Cell i lies between bounds i and i + 1.
  std::string cells_;
  std::vector<std::uint32_t> bounds_{0};
  std::vector<std::uint32_t> lines_;
};

}  // namespace tilewise
