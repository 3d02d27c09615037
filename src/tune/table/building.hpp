#pragma once

#include "tune/sizes/size_search.hpp"
#include "tune/table/dispatch_table.hpp"

namespace tilewise {

/// What a table records besides a search's outcome.
struct TableFacts {
  /// The constants that it is looked up by, in order.
  std::vector<std::string> sizes;
  std::string specification;
  Variables timing;
};

/// Throws InputError unless a table of these subjects can be made, and added to `earlier`.
void check_table_fits(std::span<const Subject> subjects, const TableFacts& facts,
                      const std::optional<DispatchTable>& earlier);

/// A table of the sizes that have a choice; there must be one. It keeps the `earlier` table's other
/// devices, and on this device its other sizes, unless the number of configurations is limited.
DispatchTable build_table(std::span<const Subject> subjects, const SizesOutcome& outcome,
                          const SearchOptions& options, const TableFacts& facts,
                          const std::optional<DispatchTable>& earlier = {});

}  // namespace tilewise
