#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

inline Dataset table_of(const std::string& csv, bool partial = false) {
  return dataset_of(Table::parse(csv, "runs.csv"), {.responses = {"y"}, .partial = partial});
}

/// A study of `count` factors a, b, ... from `low` to `high`, with its runs in standard order.
template <typename Truth>
Dataset simulated(int count, const std::string& rest, const Truth& truth, int low = -1,
                  int high = 1) {
  std::vector<std::string> factors;
  for (const char name : std::string_view("abcdefghijk").substr(0, count)) {
    factors.push_back(fmt::format(
        R"({{"name": "{}", "type": "continuous", "levels": [{}, {}]{}}})", name, low, high,
        name == 'a' && rest.find("split_plot") != std::string::npos ? R"(, "role": "whole_plot")"
                                                                    : ""));
  }
  const JsonDocument json(fmt::format(R"({{"factors": [{}], {}}})", join(factors, ","), rest),
                          "study.json");
  doe::Study study = doe::parse_study(json.root(), "study.json");
  doe::Observations observations{doe::make_design(study, std::nullopt).runs, {{}}};
  for (const doe::Run& run : observations.runs) observations.values[0].push_back(truth(run));
  return dataset_of(std::move(study), std::move(observations));
}

inline Analysis analyze_with(const Dataset& data, const std::string& model) {
  const Formula formula(model);
  return analyze(data, 0, &formula);
}

inline const Effect& effect_named(const Analysis& analysis, const std::string& name) {
  return analysis.effects.at(std::ranges::find(analysis.effects, name, &Effect::name) -
                             analysis.effects.begin());
}

inline std::vector<std::string> effect_names(const Analysis& analysis) {
  std::vector<std::string> names;
  for (const Effect& effect : analysis.effects) names.push_back(effect.name);
  return names;
}

inline std::vector<std::string> significant_names(const Analysis& analysis) {
  std::vector<std::string> names;
  for (const Effect& effect : analysis.effects) {
    if (effect.is_significant()) names.push_back(effect.name);
  }
  return names;
}

}  // namespace tilewise::analysis
