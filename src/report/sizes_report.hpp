#pragma once

#include "report/table.hpp"
#include "tune/compile_only.hpp"
#include "tune/sizes/size_search.hpp"
#include "tune/table/checking.hpp"

/// What `tune` shows besides one search. `names` are the sizes' constants, in order.
namespace tilewise::report {

/// A row for each size: its runs, its result and its configuration.
ResultTable sizes_table(const SizesOutcome& outcome, const std::vector<std::string>& names);
std::string sizes_summary(const SizesOutcome& outcome, const std::vector<std::string>& names);
std::string sizes_json(const SizesOutcome& outcome, const std::vector<std::string>& names);
/// One HTML file: that table, and then each size's own report.
std::string sizes_page(const SizesOutcome& outcome, const std::vector<std::string>& names);

/// What keeping only some configurations loses. Empty if they were not limited.
std::string loss_text(const SizesOutcome& outcome);

ResultTable check_results_table(const TableCheck& check, const DispatchTable& table);
ResultTable builds_table(std::span<const BuiltConfiguration> builds,
                         const std::vector<std::string>& names,
                         const std::vector<std::string>& parameters);

}  // namespace tilewise::report
