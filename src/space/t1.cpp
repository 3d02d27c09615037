#include "space/t1.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "space/derived_expressions.hpp"
#include "space/json_values.hpp"
#include "space/limits.hpp"

namespace tilewise {
namespace {

constexpr std::size_t max_listed_values = 100'000;

/// Runs `action`, and puts `place` before any complaint.
template <typename Action>
auto at_place(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(place)) throw;
    reject("{}: {}", place, error.what());
  }
}

/// What all of a file's parameters have used.
struct T1Usage {
  SharedSteps steps;
  std::size_t listed_values = 0;
};

/// One object of the ConfigurationSpace section.
struct T1Entry {
  std::string place;
  Variables keys;

  const Value* find(std::string_view key) const {
    const auto found = keys.find(key);
    return found == keys.end() ? nullptr : &found->second;
  }
  const Value& get(std::string_view key) const {
    const Value* value = find(key);
    if (value == nullptr) reject("\"{}\" is missing", key);
    return *value;
  }
  const std::string& text(std::string_view key) const {
    const Value& value = get(key);
    if (!value.is_string()) reject("\"{}\" must be a string, but is {:.60}", key, value.repr());
    return value.as_string();
  }
  /// The key's value, given either as JSON or as an expression in a string.
  Value computed(std::string_view key, T1Usage& usage) const {
    const Value& value = get(key);
    if (!value.is_string()) return value;
    return usage.steps.evaluate(Expression(value.as_string(), fmt::format("{}.{}", place, key)));
  }
};

std::vector<T1Entry> t1_entries(const JsonView& section, const char* key,
                                void (*check_count)(std::size_t),
                                std::initializer_list<std::string_view> known) {
  const std::optional<JsonView> list = section.find(key);
  if (!list) return {};
  const std::vector<JsonView> items = list->items();
  check_count(items.size());
  std::vector<T1Entry> entries;
  for (const JsonView& item : items) {
    T1Entry& entry = entries.emplace_back(T1Entry{item.place()});
    if (item.is_text()) {
      entry.keys["Expression"] = item.text();
      continue;
    }
    for (const auto& [name, value] : item.members()) {
      if (std::ranges::find(known, name) == known.end()) {
        warn("{} is not a key that Tilewise knows, and has no effect", value.place());
      } else {
        entry.keys[name] = read_scalar(value);
      }
    }
  }
  return entries;
}

/// Where the type is a number's, one in quotes is that number.
Value unquoted_t1(const Value& value, const std::string& type) {
  const bool takes_text = type == "string" || type == "categorical" || type == "permutation";
  return value.is_string() && !takes_text ? Value::from_text(value.as_string()) : value;
}

Value as_t1_type(const Value& given, const std::string& type) {
  Value value = unquoted_t1(given, type);
  if (type == "int" || type == "uint") {
    if (type == "uint" && value.as_integer() < 0) reject("{} is not a uint", value.repr());
    return value.as_integer();
  }
  if (type == "float" || type == "double") return value.as_real();
  if (type == "bool") {
    if (value != 0 && value != 1) reject("{:.60} is not a bool", value.repr());
    return value.truthy();
  }
  return value;
}

Parameter t1_range(const T1Entry& entry, const std::string& name, const std::string& type,
                   T1Usage& usage) {
  if (entry.find("Values") != nullptr) reject("give either \"Values\" or \"Range\", not both");
  const Value range = entry.computed("Range", usage);
  const Value::List& bounds = range.as_list();
  if (type == "int" || type == "uint") {
    if (bounds.size() != 2 && bounds.size() != 3) {
      reject("\"Range\" must be [low, high] or [low, high, step], but is {:.60}", range.repr());
    }
    if (entry.find("Scale") != nullptr) reject("only a float \"Range\" takes a \"Scale\"");
    return Parameter::integer(name, as_t1_type(bounds[0], type).as_integer(),
                              bounds[1].as_integer(),
                              bounds.size() == 3 ? bounds[2].as_integer() : 1);
  }
  if (type != "float" && type != "double") reject("a {} has \"Values\", not a \"Range\"", type);
  if (bounds.size() != 2) reject("\"Range\" must be [low, high], but is {:.60}", range.repr());
  const std::string scale = entry.find("Scale") != nullptr ? entry.text("Scale") : "linear";
  if (scale != "linear" && scale != "log")
    reject("\"Scale\" is '{}'; expected linear or log", scale);
  return Parameter::real(name, bounds[0].as_real(), bounds[1].as_real(),
                         scale == "log" ? Scale::log : Scale::linear);
}

Parameter t1_values(const T1Entry& entry, const std::string& name, const std::string& type,
                    T1Usage& usage) {
  if (type == "bool" && entry.find("Values") == nullptr) return Parameter::boolean(name);
  const Value listed = entry.computed("Values", usage);
  std::vector<Value> values = listed.is_list() ? listed.as_list() : Value::List{listed};
  usage.listed_values += values.size();
  if (usage.listed_values > max_listed_values) {
    reject("the parameters list more than {} values in all; give a \"Range\" instead",
           max_listed_values);
  }
  for (Value& value : values) value = as_t1_type(value, type);
  if (type == "permutation") return Parameter::permutation(name, std::move(values));
  if (type == "categorical") return Parameter::categorical(name, std::move(values));
  return Parameter::choice(name, std::move(values));
}

Parameter t1_parameter(const T1Entry& entry, T1Usage& usage) {
  static constexpr std::array types = {"int",  "uint",   "float",       "double",
                                       "bool", "string", "categorical", "permutation"};
  const std::string& name = entry.text("Name");
  const std::string type = entry.find("Type") != nullptr ? lower(trim(entry.text("Type"))) : "";
  if (std::ranges::find(types, type) == types.end()) {
    reject(
        "the \"Type\" of {} is '{}'; expected int, uint, float, bool, string, categorical or "
        "permutation",
        name, type);
  }
  Parameter parameter = entry.find("Range") != nullptr ? t1_range(entry, name, type, usage)
                                                       : t1_values(entry, name, type, usage);
  if (const Value* given = entry.find("Default")) {
    const bool wrapped = type != "permutation" && given->is_list() &&
                         given->as_list().size() == 1 && !parameter.level_of(*given);
    parameter.default_value = unquoted_t1(wrapped ? given->as_list()[0] : *given, type);
  }
  return parameter;
}

SpaceDefinition t1_definition(const JsonView& document) {
  const auto section = document.is_object() ? document.find("ConfigurationSpace") : std::nullopt;
  if (!section) reject("expected a T1 document, which has a \"ConfigurationSpace\" object");
  for (const auto& [key, value] : section->members()) {
    if (key == "TuningParameters" || key == "Conditions") continue;
    warn("{} has no effect; the keys are TuningParameters and Conditions", value.place());
  }
  std::vector<Parameter> parameters;
  T1Usage usage;
  for (const T1Entry& entry :
       t1_entries(*section, "TuningParameters", check_parameter_count,
                  {"Name", "Type", "Values", "Range", "Scale", "Default", "Description"})) {
    parameters.push_back(at_place(entry.place, [&] { return t1_parameter(entry, usage); }));
  }
  if (parameters.empty()) reject("ConfigurationSpace.TuningParameters must list a parameter");

  // A condition's "Parameters" is often incomplete, so its expression alone says what it reads.
  std::vector<Expression> constraints;
  for (const T1Entry& entry : t1_entries(*section, "Conditions", check_constraint_count,
                                         {"Expression", "Parameters", "Description"})) {
    constraints.emplace_back(at_place(entry.place, [&] { return entry.text("Expression"); }),
                             entry.place);
  }
  return {std::move(parameters), std::move(constraints), document.place()};
}

}  // namespace

Space SpaceDefinition::build(Variables constants) const {
  for (const Parameter& parameter : parameters) constants.erase(parameter.name());
  const auto fixed = [&](const Expression& condition) {
    return with_constants(condition, constants);
  };
  return at_place(place, [&] { return Space(parameters, transformed(conditions, fixed)); });
}

SpaceDefinition read_t1_definition(const JsonView& document) {
  return at_place(document.place(), [&] { return t1_definition(document); });
}

}  // namespace tilewise
