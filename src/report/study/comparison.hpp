#pragma once

#include <string>

#include "doe/analysis/comparison.hpp"
#include "report/study/tables.hpp"

/// Two sessions of a study, side by side.
namespace tilewise::report {

/// A row for each response: its means, and the paired t test.
ResultTable shifts_table(const analysis::Comparison& comparison);
/// A row for each term of each response.
ResultTable effect_changes_table(const analysis::Comparison& comparison);
/// A row for each pair of runs and each response.
ResultTable pairs_table(const analysis::Comparison& comparison);

std::string comparison_summary(const analysis::Comparison& comparison);
std::string comparison_json(const analysis::Comparison& comparison);
std::string comparison_page(const analysis::Comparison& comparison);

}  // namespace tilewise::report
