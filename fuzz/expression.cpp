// Any text must give a value or an InputError, within the limits.
#include "space/expression.hpp"

#include <cstdlib>

#include "space/language/evaluator.hpp"
#include "tilewise/error.hpp"

namespace {

using tilewise::Expression;
using tilewise::Value;

/// The measure that guides the search for valid configurations must agree with plain evaluation.
void check_violation(const Expression& expression, const tilewise::Variables& variables,
                     bool holds) {
  std::vector<Value> arguments;
  for (const std::string& name : expression.names()) arguments.push_back(variables.at(name));
  try {
    const double violation =
        tilewise::language::Evaluator(expression.tree(), arguments).violation();
    if ((violation == 0) != holds) std::abort();
  } catch (const tilewise::language::Fault&) {
    std::abort();
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry point
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const tilewise::Variables variables = {
      {"x", 7},         {"y", -2.5}, {"m", INT64_MIN},
      {"M", INT64_MAX}, {"s", "µs"}, {"l", Value(Value::List{1, 2.0, "a", Value()})}};
  try {
    const Expression expression(std::string(data, size));
    const Value value = expression.evaluate(variables);
    if (value.repr().empty()) std::abort();
    check_violation(expression, variables, value.truthy());
  } catch (const tilewise::InputError& error) {
    if (*error.what() == '\0') std::abort();
  }
  return 0;
}
