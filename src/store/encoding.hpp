#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/results.hpp"

/// The JSON spelling of the parts of results, shared by the store and the files that it writes.
namespace tilewise {

std::string encode_value(const Value& value);
std::string encode_strings(const std::vector<std::string>& strings);
/// An object with its keys in the order of `names`, and then sorted.
std::string encode_variables(const Variables& variables,
                             const std::vector<std::string>& names = {});
std::string encode_metrics(const Metrics& metrics);
std::string encode_objectives(const std::vector<Objective>& objectives);

/// Brackets and commas round what `encode` makes of each item. `brackets` is "[]" or "{}".
template <typename Items, typename Encode>
std::string encode_each(std::string_view brackets, const Items& items, const Encode& encode) {
  std::string json(1, brackets[0]);
  for (const auto& item : items) {
    if (json.size() > 1) json += ',';
    json += encode(item);
  }
  return json += brackets[1];
}

}  // namespace tilewise
