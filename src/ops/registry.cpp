#include "ops/registry.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "ops/attention/attention.hpp"
#include "ops/gemm/family.hpp"
#include "ops/norm/norm.hpp"
#include "ops/triton_ir/family.hpp"

namespace tilewise::ops {

std::vector<const Family*>& families() {
  static std::vector<const Family*> all{
      &gemm::sm90::family(), &gemm::cutlass::family(), &gemm::triton::family(),
      &gemm::mma::family(),  &norm::family(),          &attention::family(),
      &triton_ir::family(),
  };
  return all;
}

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Family* family : families()) names.emplace_back(family->facts.name);
  return names;
}

const Family& find_family(std::string_view name) {
  for (const Family* family : families()) {
    if (family->facts.name == name) return *family;
  }
  reject("the family is {}; expected one of {}", in_quotes(name), join(family_names(), ", "));
}

const Family& family_of(const Table& table) {
  const Family* found = families().front();
  for (const Family* family : families()) {
    const std::string_view column = family->facts.telltale_column;
    if (!column.empty() && table.find(column)) found = family;
  }
  return *found;
}

Table parse_table_with_any(std::string_view text, const std::string& origin,
                           const std::vector<std::vector<std::string>>& columns) {
  std::exception_ptr first_error;
  for (const std::vector<std::string>& required : columns) {
    try {
      return Table::parse(text, origin, required);
    } catch (const InputError&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

Listing read_candidates(const std::filesystem::path& path, const Family* family) {
  if (family != nullptr && !family->facts.takes_candidates) {
    reject("the {} family takes no --candidates; add --family cutlass or --family triton",
           family->facts.name);
  }
  std::vector<std::vector<std::string>> headers;
  for (const Family* one : family != nullptr ? std::vector{family} : families()) {
    headers.push_back({std::string(split(one->facts.columns, ',').front())});
  }
  const Table table = parse_table_with_any(read_text(path), path, headers);
  if (table.rows() == 0) reject("{} has no rows; expected a candidate in each", table.origin());
  if (family == nullptr) family = &family_of(table);
  // A list may lack the column that tells its family. It is then of the first that takes lists.
  if (!family->facts.takes_candidates) {
    family =
        *std::ranges::find_if(families(), [](auto one) { return one->facts.takes_candidates; });
  }
  return {family, path, family->candidates_in(table)};
}

}  // namespace tilewise::ops
