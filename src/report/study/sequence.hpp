#pragma once

#include <span>
#include <string>

#include "doe/analysis/power.hpp"
#include "doe/analysis/steepest.hpp"
#include "doe/sequence/suggestion.hpp"
#include "report/study/tables.hpp"

/// What helps to plan a study's next runs.
namespace tilewise::report {

/// A design's power, for the response whose noise was used, or else with no name.
struct ResponsePower {
  std::string response;
  analysis::Power power;
  bool is_split = false;
};

ResultTable power_table(std::span<const ResponsePower> powers, Reader reader);
std::string power_summary(std::span<const ResponsePower> powers);

/// For programs: each response at each of the settings, in its own units.
ResultTable predictions_table(Analyses analyses, std::span<const doe::Settings> points);

ResultTable path_table(std::span<const analysis::SteepestPath> paths, Reader reader);
std::string path_summary(std::span<const analysis::SteepestPath> paths);

ResultTable suggestion_table(const doe::Suggestion& suggestion, Reader reader);
std::string suggestion_summary(const doe::Suggestion& suggestion);

}  // namespace tilewise::report
