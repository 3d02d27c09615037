#pragma once

#include "ops/family.hpp"

namespace tilewise::ops {

/// Every family, and through them every operation. The first is the one that `matmul` runs. A
/// program may add its own before it selects anything.
std::vector<const Family*>& families();
std::vector<std::string> family_names();

/// Throws InputError, listing the names.
const Family& find_family(std::string_view name);

/// The family whose kernels a table's columns describe.
const Family& family_of(const Table& table);

/// Finds the header by the first of these sets of columns that it has, or else misses the first.
Table parse_table_with_any(std::string_view text, const std::string& origin,
                           const std::vector<std::vector<std::string>>& columns);

/// A user's table of candidates.
struct Listing {
  const Family* family = nullptr;
  std::string origin;
  std::vector<Listed> rows;
};

/// Without a `family`, the table's columns tell it. Throws InputError if there are no rows.
Listing read_candidates(const std::filesystem::path& path, const Family* family = nullptr);

}  // namespace tilewise::ops
