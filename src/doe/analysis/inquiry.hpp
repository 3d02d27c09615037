#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

/// What to analyse and how, as the command line says it.
struct Request {
  /// Without one, `source.data` is any table or tuning result.
  std::optional<std::string> config;
  doe::ResultSource source;
  std::vector<std::string> responses;
  std::vector<std::string> factors;
  std::vector<std::string> models;
  std::vector<std::string> goals;
  /// In place of `config`, one that is in memory.
  std::optional<doe::Study> study;
};

/// Applies "max", "min" or "target=V", and then any of ",low=V", ",high=V", ",weight=V",
/// ",exponent=V" and ",exponent_above=V". Returns whether it gave a direction.
bool apply_goal(std::string_view text, doe::Response& response);

/// The data of a request, with an analysis of each response.
class Inquiry {
 public:
  explicit Inquiry(const Request& request);
  Inquiry(const Inquiry&) = delete;
  Inquiry& operator=(const Inquiry&) = delete;

  const Dataset& data() const { return data_; }
  const std::vector<Analysis>& analyses() const { return analyses_; }

 private:
  Dataset data_;
  std::vector<Analysis> analyses_;
};

}  // namespace tilewise::analysis
