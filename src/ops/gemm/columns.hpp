#pragma once

// Reading a table's columns into the members of records.

#include <string>
#include <unordered_map>
#include <vector>

#include "base/table.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {

template <typename T>
T cell_value(const Table& table, std::size_t row, std::size_t column) {
  if constexpr (std::is_same_v<T, bool>) {
    constexpr std::string_view flags[] = {"0", "1", "false", "true", "no", "yes", "0.0", "1.0"};
    return table.keyword(row, column, flags) % 2 == 1;
  } else if constexpr (std::is_integral_v<T>) {
    const std::int64_t value = table.integer(row, column);
    if (value < 0 || value > max_extent) table.expected(row, column, "0 to 2147483647");
    return static_cast<T>(value);
  } else if constexpr (std::is_same_v<T, Epilogue>) {
    return parse_epilogue(table.text(row, column), table.place(row, column));
  } else if constexpr (std::is_enum_v<T>) {
    return parse_name<T>(table.text(row, column), table.place(row, column));
  } else {
    return cell_value<typename T::value_type>(table, row, column);
  }
}

template <typename Record, typename T>
void read_column(const Table& table, std::string_view name, T Record::* member,
                 std::vector<Record>& records, bool required = false) {
  const std::optional<std::size_t> column = required ? table.column(name) : table.find(name);
  if (!column) return;
  // Tables of timings have millions of rows, and few values in a column.
  std::unordered_map<std::string_view, T> known;
  for (std::size_t row = 0; row < records.size(); ++row) {
    const std::string_view cell = table.text(row, *column);
    if (!required && cell.empty()) continue;
    const auto [value, is_new] = known.try_emplace(cell);
    if (is_new) value->second = cell_value<T>(table, row, *column);
    records[row].*member = value->second;
  }
}

}  // namespace tilewise::gemm
