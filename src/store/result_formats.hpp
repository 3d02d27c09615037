#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "store/results.hpp"

/// One record of each result format. Times are left in the file's unit.
namespace tilewise::formats {

/// The version of our additions to T4.
inline constexpr int t4_extension_version = 1;

/// A record, and what some formats repeat in each record in place of a header.
struct Entry {
  Record record;
  std::string kernel;
  std::vector<std::string> parameters;
  std::vector<std::string> objectives;
  /// Of the metrics that state their own.
  std::map<std::string, std::string> units;
  bool from_cltune = false;
};

/// Refuses more than a space can have.
void add_parameter(std::vector<std::string>& parameters, std::string name, const JsonView& json);

Entry read_kernel_tuner_entry(const JsonView& json, const std::vector<std::string>& parameters);
Entry read_ktt_entry(const JsonView& json);
/// T4 and CLTune both call their array "results", so only a record tells them apart.
Entry read_t4_or_cltune_entry(const JsonView& json);

/// The T4 `invalidity` nearest to a status.
std::string_view t4_invalidity(Status status);

}  // namespace tilewise::formats
