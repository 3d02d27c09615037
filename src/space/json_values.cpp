#include "space/json_values.hpp"

namespace tilewise {

Value read_scalar(const JsonView& json) {
  if (json.is_integer()) return json.integer();
  if (json.is_number()) return json.real();
  if (json.is_text()) return json.text();
  if (json.is_boolean()) return json.boolean();
  if (json.is_null()) return {};
  if (json.is_object()) json.expected("a number, a string or a list");
  Value::List items;
  for (const JsonView& item : json.items()) items.push_back(read_scalar(item));
  return Value(std::move(items));
}

Variables read_variables(const JsonView& json) {
  Variables variables;
  for (auto& [name, value] : json.members()) variables.emplace(std::move(name), read_scalar(value));
  return variables;
}

}  // namespace tilewise
