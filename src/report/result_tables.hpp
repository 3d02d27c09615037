#pragma once

#include <span>

#include "report/table.hpp"
#include "store/store.hpp"
#include "tune/finalists.hpp"

namespace tilewise::report {

/// Empty if there is no such variable.
Cell setting_cell(const Variables& configuration, const std::string& name);

/// For programs: a row for each record, with its experiment, parameters and metrics.
ResultTable records_table(std::span<const Results> all);

/// A row for each of a store's experiments.
ResultTable experiments_table(std::span<const Store::Entry> entries);

// For people, who are spared the parameters that never vary.

/// The objectives and parameters of some of the records.
ResultTable configurations_table(const Results& results, std::span<const Record* const> records);
ResultTable finalists_table(const Results& results, std::span<const Finalist> finalists);
/// How many failed in each way, and why the first did.
ResultTable failures_table(const Results& results);

/// "time (ms)".
std::string metric_heading(const std::string& metric);

}  // namespace tilewise::report
