#include "space/limits.hpp"

#include <algorithm>

#include "base/ranges.hpp"
#include "space/language/evaluator.hpp"

namespace tilewise {

void check_parameter_count(std::size_t count) {
  if (count <= max_parameters) return;
  reject("a space may have {} parameters, but this has {}", max_parameters, count);
}

void check_constraint_count(std::size_t count) {
  if (count <= max_constraints) return;
  reject("a space may have {} constraints, but this has {}", max_constraints, count);
}

Value SharedSteps::evaluate(const Expression& expression, const Variables& variables) {
  if (!std::ranges::all_of(expression.names(),
                           [&](auto& name) { return variables.contains(name); }))
    expression.check_names(transformed(variables, &Variables::value_type::first));
  const auto arguments =
      transformed(expression.names(), [&](auto& name) { return variables.at(name); });
  try {
    language::Evaluator evaluator(expression.tree(), arguments);
    Value value = evaluator.run();
    spent_ += evaluator.steps();
    if (spent_ <= language::max_steps) return value;
    language::fault("with those before it, it takes over {} steps", language::max_steps);
  } catch (const language::Fault& fault) {
    expression.tree().report(fault);
  }
}

}  // namespace tilewise
