#pragma once

#include <cstdint>
#include <string>

#include "doe/design.hpp"
#include "report/table.hpp"

/// A study's runs, with what they have given so far.
namespace tilewise::report {

/// The worksheet, with each run's `status`.
ResultTable status_table(const doe::Study& study, const doe::Design& design);
/// For people: how many runs are done, and those that are not.
std::string status_summary(const doe::Study& study, const doe::Design& design);

/// The worksheet, with a column for notes.
ResultTable noted_worksheet(const doe::Study& study, const doe::Design& design, bool with_results);
/// The worksheet under doehelper's names, `run_id` and `block_id`. Unless `partial`, it has only
/// the runs that have every response.
ResultTable data_table(const doe::Study& study, const doe::Design& design, bool partial);
ResultTable blank_data_table(const doe::Study& study, const doe::Design& design);

/// In any of `format_names()`, or as "tsv" or "markdown".
std::string sheet_text(const ResultTable& table, std::string_view format);

}  // namespace tilewise::report
