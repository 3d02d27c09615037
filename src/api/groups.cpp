#include "base/error.hpp"
#include "base/math.hpp"
#include "ops/gemm/workload.hpp"
#include "tilewise/operands.hpp"

namespace tilewise {

PaddedGroups pad_groups(std::span<const std::int64_t> rows, int alignment) {
  gemm::validate({}, {.group_alignment = alignment});
  PaddedGroups groups;
  std::int64_t total = 0;
  for (const std::int64_t count : rows) {
    if (count < 0 || count > gemm::max_extent ||
        total + round_up(count, alignment) > gemm::max_extent) {
      reject("group {} has {} rows; expected 0 or more, and at most {} in all groups",
             groups.first_rows.size(), count, gemm::max_extent);
    }
    groups.first_rows.push_back(total);
    total += round_up(count, alignment);
  }
  groups.group_rows.assign(total, -1);
  for (std::size_t group = 0; group < rows.size(); ++group) {
    std::fill_n(groups.group_rows.begin() + groups.first_rows[group], rows[group],
                static_cast<std::int32_t>(group));
  }
  return groups;
}

}  // namespace tilewise
