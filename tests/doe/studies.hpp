#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"
#include "doe/study.hpp"

namespace tilewise::test {

/// A study with these factors, settings and other members, each as JSON without its brackets.
inline doe::Study study_of(std::string_view factors, std::string_view settings = "",
                           std::string_view others = "") {
  const JsonDocument document(
      fmt::format(R"({{"factors": [{}], "settings": {{{}}}, {}}})", factors, settings, others),
      "study.json");
  return doe::parse_study(document.root(), "study.json");
}

/// Factors x0, x1... from -1 to 1.
inline std::string coded_factors(int count) {
  std::vector<std::string> factors;
  for (int i = 0; i < count; ++i) {
    factors.push_back(
        fmt::format(R"({{"name": "x{}", "type": "continuous", "levels": [-1, 1]}})", i));
  }
  return join(factors, ", ");
}

}  // namespace tilewise::test
