#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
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

/// These throw InputError naming `origin`, or the view's place.
Variables decode_variables(std::string_view json, std::string origin);
std::vector<std::string> read_strings(const JsonView& json);
std::vector<Objective> read_objectives(const JsonView& json);
/// Leaves out those that were written as null.
Metrics read_metrics(const JsonView& json);

}  // namespace tilewise
