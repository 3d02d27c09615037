#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tilewise::report {

enum class Format : std::uint8_t { table, csv, json };

/// The values of --format.
const std::vector<std::string>& format_names();
Format parse_format(std::string_view name);

/// A typed value, or with `{}` a missing one.
class Cell {
 public:
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

  Cell() = default;
  template <std::integral Integer>
  Cell(Integer value) : value_(static_cast<std::int64_t>(value)) {}
  Cell(bool value) : value_(value) {}
  Cell(double value) : value_(value) {}
  Cell(std::string value) : value_(std::move(value)) {}
  Cell(std::string_view value) : value_(std::string(value)) {}
  Cell(const char* value) : value_(std::string(value)) {}
  template <typename T>
  Cell(const std::optional<T>& value) : Cell(value ? Cell(*value) : Cell()) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

struct Column {
  /// The name in CSV and JSON, which programs rely on.
  std::string key;
  /// How many decimals people see of a real number; by default, four significant digits. Programs
  /// get every digit.
  std::optional<int> decimals;
  /// The heading for people, if it isn't the key.
  std::string heading;
};

/// Rows of results, printed for people or for programs.
class ResultTable {
 public:
  explicit ResultTable(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Takes one cell for each column.
  void add_row(std::vector<Cell> cells);

  const std::vector<Column>& columns() const { return columns_; }
  const std::vector<std::vector<Cell>>& rows() const { return rows_; }

  /// Aligned text, CSV with a header, or a JSON list with an object for each row. In CSV a flag is
  /// 0 or 1, and a missing value is empty. In JSON that, NaN and the infinities are null.
  std::string render(Format format) const;
  /// Writes that to stdout.
  void print(Format format) const;

 private:
  std::string aligned() const;
  std::string csv() const;
  std::string json() const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
};

/// A cell as people see it, on one line.
std::string display(const Cell& cell, std::optional<int> decimals = {});

}  // namespace tilewise::report
