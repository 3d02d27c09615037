#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tilewise {
class Table;
}

namespace tilewise::doe {

/// The columns of a worksheet that say how its runs were organised, as Tilewise, Minitab, JMP,
/// Design-Expert, MODDE and R's packages write them.
struct Bookkeeping {
  /// The order of running.
  std::optional<std::size_t> run;
  std::optional<std::size_t> block;
  std::optional<std::size_t> whole_plot;
  /// Those, and all others that are not factors: counters, point types, notes and stored fits.
  std::vector<std::size_t> all;
};

/// Never takes one of the `spoken_for` columns. Unless all factors are among those, a name that a
/// factor might have counts only if the values fit too: a "block" of 64, 128 and 256 is a factor.
Bookkeeping find_bookkeeping(const Table& table, std::span<const std::size_t> spoken_for,
                             bool factors_are_declared);

/// Numbers the labels of blocks or whole plots from 1, in order of appearance.
class GroupNumbers {
 public:
  GroupNumbers(const Table& table, std::optional<std::size_t> column)
      : table_(&table), column_(column) {}

  /// Nothing without a column. The same label `within` another group is another thing.
  std::optional<int> number(std::size_t row, int within = 0);

 private:
  const Table* table_;
  std::optional<std::size_t> column_;
  std::map<std::pair<int, std::string_view>, int> numbers_;
};

}  // namespace tilewise::doe
