#pragma once

#include "learn/evaluation.hpp"
#include "report/table.hpp"

/// How selectors did on measured problems.
namespace tilewise::report {

struct RegretStudy {
  learn::Timings timings;
  std::vector<learn::SelectorRegrets> selectors;
};

/// A row for each group of problems and selector. People get percentages with their intervals.
/// Programs get shares, and each interval's ends in columns of their own.
ResultTable regret_table(const RegretStudy& study, std::span<const learn::ProblemGroup> groups,
                         Format format);

/// A row for each problem and selector.
ResultTable problem_regret_table(const RegretStudy& study, Format format);

/// One HTML file: the statistics, regret's distribution, regret by size, and the worst picks.
std::string regret_page(const RegretStudy& study);

}  // namespace tilewise::report
