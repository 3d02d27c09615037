#pragma once

#include <functional>

#include "space/expression.hpp"

/// Expressions that no text spells.
namespace tilewise {

/// Stands for a function of the program's own, which gets the values of `names` in order and may be
/// called from any thread. `text` names it in errors.
Expression function_expression(std::string text, std::vector<std::string> names,
                               std::function<Value(std::span<const Value>)> function);

/// The expression with these variables fixed, so that it no longer reads them.
Expression with_constants(const Expression& expression, const Variables& constants);

}  // namespace tilewise
