#pragma once

#include <string>

#include "doe/assessment.hpp"
#include "report/table.hpp"

namespace tilewise::report {

/// "fold_over, runs 9 to 16".
std::string addition_text(const doe::Addition& addition);

/// A row for each run, with its settings.
ResultTable design_table(const doe::Study& study, const doe::Design& design,
                         bool for_people = false);

/// The same with a column for each response, blank or with the results so far. Filled in by
/// hand or not, it is a table that `--data` reads.
ResultTable worksheet(const doe::Study& study, const doe::Design& design, bool with_results);

/// The study, its design, what that can estimate, and its runs: for people, and as one JSON object.
std::string design_summary(const doe::Study& study, const doe::Design& design,
                           const doe::Assessment& assessment);
std::string design_json(const doe::Study& study, const doe::Design& design,
                        const doe::Assessment& assessment);

}  // namespace tilewise::report
