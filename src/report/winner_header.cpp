#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"
#include "measure/spec_fields.hpp"
#include "report/c_text.hpp"
#include "report/search_report.hpp"

namespace tilewise::report {
namespace {

/// Whether the preprocessor takes the text for tokens that stand for themselves, and end with it.
bool is_inert(std::string_view text) {
  const bool is_literal = text.size() > 1 && text.find_first_of("\"'") == 0 &&
                          text.find(text.front(), 1) == text.size() - 1;
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (std::ranges::any_of(text, is_control_character) || has("\\") || has("??")) return false;
  return is_literal ||
         std::ranges::none_of(std::array{"\"", "'", "#", "%:", "/*", "//", "$", "`"}, has);
}

/// A string is written bare, as the kernel saw it, wherever that is safe.
std::string macro_text(const Value& value) {
  const std::string text = value.text();
  return is_inert(text) ? text : c_string(text);
}

}  // namespace

std::string winner_header(const SearchOutcome& outcome) {
  const Finalist& winner = outcome.finalists.at(0);
  const Experiment& experiment = outcome.results.experiment;
  const std::vector<std::string>& names = outcome.results.parameters;
  const std::string& objective = outcome.results.objectives.front().metric;
  std::string header =
      fmt::format("// Tilewise's best configuration of {} on {}.\n// {} is {}.\n#pragma once\n\n",
                  c_string(experiment.kernel), c_string(experiment.device), c_string(objective),
                  metric_text(objective, winner.estimate.median));
  std::set<std::string> taken(names.begin(), names.end());
  for (const std::string& name : names) {
    std::string macro = macro_name(name);
    while (macro != name && !taken.insert(macro).second) macro += '_';
    header += fmt::format("#define {} {}\n", macro, macro_text(winner.configuration.at(name)));
  }
  return header;
}

}  // namespace tilewise::report
