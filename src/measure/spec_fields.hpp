#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "space/expression.hpp"
#include "space/json_values.hpp"

/// The kinds of field that a specification's sections have in common.
namespace tilewise {

/// The position of a string among `names`, whatever its case.
std::size_t read_choice(const JsonView& json, const std::vector<std::string_view>& names);

/// A number, or an expression in a string, that may read only the `known` names.
Expression read_expression(const JsonView& json, const std::vector<std::string>& known);

/// A section's ProblemSize and Constants, with those `given` in place of its own.
Variables read_constants(const JsonView& section, const Variables& given = {});

std::filesystem::path existing_file(const JsonView& json, const std::filesystem::path& folder);

// These refuse more than 2,000 entries.

/// An array's items, or else the value alone.
std::vector<JsonView> one_or_many(const JsonView& json);
/// The same for a member, which may be absent.
std::vector<JsonView> items_of(const JsonView& object, std::string_view key);
/// The members of an object that is itself a member, and may be absent.
std::vector<std::pair<std::string, JsonView>> members_of(const JsonView& object,
                                                         std::string_view key);

/// The same text for the same content, however it was laid out and its keys were ordered.
std::string canonical_text(const JsonView& json);

/// `names`, and then the names of `variables`.
std::vector<std::string> names_with(std::vector<std::string> names, const Variables& variables);

/// `name`, with an underscore for each character that C would not take.
std::string macro_name(std::string_view name);

}  // namespace tilewise
