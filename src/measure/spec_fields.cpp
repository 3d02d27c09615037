#include "measure/spec_fields.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "space/limits.hpp"

namespace tilewise {
namespace {

constexpr std::size_t most_spec_entries = 2'000;

template <typename Entries>
Entries few_enough(Entries entries, const JsonView& owner) {
  if (entries.size() <= most_spec_entries) return entries;
  reject("{}: it has {} entries, and the limit is {}", owner.place(), entries.size(),
         most_spec_entries);
}

}  // namespace

std::size_t read_choice(const JsonView& json, const std::vector<std::string_view>& names) {
  const auto found = std::ranges::find(names, lower(trim(json.text())), lower);
  if (found == names.end()) json.expected("one of " + join(names, ", "));
  return found - names.begin();
}

std::vector<JsonView> one_or_many(const JsonView& json) {
  return json.is_array() ? few_enough(json.items(), json) : std::vector{json};
}

std::vector<JsonView> items_of(const JsonView& object, std::string_view key) {
  const std::optional<JsonView> list = object.find(key);
  return list ? one_or_many(*list) : std::vector<JsonView>{};
}

std::vector<std::pair<std::string, JsonView>> members_of(const JsonView& object,
                                                         std::string_view key) {
  const std::optional<JsonView> owner = object.find(key);
  if (!owner) return {};
  return few_enough(owner->members(), *owner);
}

std::filesystem::path existing_file(const JsonView& json, const std::filesystem::path& folder) {
  std::filesystem::path path = folder / json.text();
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) {
    reject("{}: there is no file {}; the path is relative to the specification's folder",
           json.place(), path.string());
  }
  return path;
}

Variables read_constants(const JsonView& section, const Variables& given) {
  Variables constants = given;
  for (const auto& [name, value] : members_of(section, "Constants")) {
    constants.emplace(name, read_scalar(value));
  }
  SharedSteps steps;
  Value::List sizes;
  for (const JsonView& size : items_of(section, "ProblemSize")) {
    // One that depends on a parameter shapes the grid, but is no constant.
    const Expression expression(read_scalar(size).text(), size.place());
    const auto is_constant = [&](const std::string& name) { return constants.contains(name); };
    if (!std::ranges::all_of(expression.names(), is_constant)) return constants;
    sizes.push_back(steps.evaluate(expression, constants));
  }
  if (!sizes.empty()) constants["ProblemSize"] = Value(std::move(sizes));
  return constants;
}

Expression read_expression(const JsonView& json, const std::vector<std::string>& known) {
  if (json.is_object() || json.is_array()) json.expected("a number, or an expression in a string");
  Expression expression(read_scalar(json).text(), json.place());
  expression.check_names(known);
  return expression;
}

std::vector<std::string> names_with(std::vector<std::string> names, const Variables& variables) {
  for (const auto& [name, value] : variables) names.push_back(name);
  return names;
}

std::string macro_name(std::string_view name) {
  std::string macro(name);
  std::ranges::replace_if(
      macro, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return macro.empty() || std::isdigit(macro.front()) != 0 ? '_' + macro : macro;
}

std::string canonical_text(const JsonView& json) {
  if (json.is_array()) return encode_each("[]", json.items(), canonical_text);
  if (!json.is_object()) return read_scalar(json).repr();
  auto members = json.members();
  std::ranges::sort(members, {}, [](const auto& member) { return member.first; });
  return encode_each("{}", members, [](const auto& member) {
    return json_string(member.first) + ':' + canonical_text(member.second);
  });
}

}  // namespace tilewise
