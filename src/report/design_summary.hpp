#pragma once

#include <string>

#include "doe/assessment.hpp"
#include "doe/results_folder.hpp"
#include "report/table.hpp"

namespace tilewise::report {

/// A row for each run, with its settings.
ResultTable design_table(const doe::Study& study, const doe::Design& design);

/// The same with a column for each response, filled from `results` where it has one. Filled in by
/// hand or not, it is a table that `--data` reads.
ResultTable worksheet(const doe::Study& study, const doe::Design& design,
                      const doe::ResultsFolder* results = nullptr);

/// The study, its design, what that can estimate, and its runs: for people, and as one JSON object.
std::string design_summary(const doe::Study& study, const doe::Design& design,
                           const doe::Assessment& assessment);
std::string design_json(const doe::Study& study, const doe::Design& design,
                        const doe::Assessment& assessment);

}  // namespace tilewise::report
