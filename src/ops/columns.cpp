#include "ops/columns.hpp"

#include <unordered_set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise::gemm {

Table read_candidate_table(const std::filesystem::path& path) {
  Table table = Table::read(path, {"tile_m", "tile_n", "tile_k"});
  if (table.rows() == 0) reject("{} has no rows; expected a candidate in each", table.origin());
  return table;
}

std::string_view candidate_name(std::string_view cell) {
  const std::string_view whole = cell.substr(0, cell.size() - 2);
  return cell.ends_with(".0") && to_integer(whole) ? whole : cell;
}

std::vector<std::string> candidate_names(const Table& table) {
  const std::optional<std::size_t> column = table.find("candidate");
  std::unordered_set<std::string> seen;
  std::vector<std::string> names;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    names.push_back(column ? std::string(candidate_name(table.text(row, *column)))
                           : std::to_string(row));
    if (column && (names.back().empty() || !seen.insert(names.back()).second)) {
      table.expected(row, *column, "a name that no other row has");
    }
  }
  return names;
}

}  // namespace tilewise::gemm
