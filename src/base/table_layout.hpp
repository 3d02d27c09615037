#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tilewise {

struct TableLayout {
  char separator = ',';
  /// How many of CsvScanner's records, such as titles, stand above the header.
  std::size_t records_above = 0;
};

/// Judges by the start of the text. A record that has all of the `expected` names is the header.
TableLayout detect_layout(std::string_view text, std::span<const std::string> expected);

/// What is left of a column's name without its case, spaces, '_', '-' and '#'.
std::string name_essence(std::string_view name);

}  // namespace tilewise
