#include "space/derived_expressions.hpp"

#include <algorithm>

#include "space/language/syntax.hpp"

namespace tilewise {
namespace {

/// Makes constants of some variables, and numbers the others anew in `tree`.
void fix_variables(language::Node& node, const Variables& constants, SyntaxTree& tree) {
  for (language::Node& child : node.children) fix_variables(child, constants, tree);
  if (node.op != language::Op::variable) return;
  const std::string name = node.value.as_string();
  if (const auto constant = constants.find(name); constant != constants.end()) {
    node = {.position = node.position, .value = constant->second};
    return;
  }
  node.slot = std::ranges::find(tree.names, name) - tree.names.begin();
  if (node.slot < tree.names.size()) return;
  tree.names.push_back(name);
  tree.name_positions.push_back(node.position);
}

Expression expression_of(SyntaxTree tree, const Variables& constants) {
  tree.names.clear();
  tree.name_positions.clear();
  fix_variables(tree.root, constants, tree);
  Expression expression("0");
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): nothing shares a new expression's tree.
  const_cast<SyntaxTree&>(expression.tree()) = std::move(tree);
  return expression;
}

}  // namespace

Expression function_expression(std::string text, std::vector<std::string> names,
                               std::function<Value(std::span<const Value>)> function) {
  SyntaxTree tree{.text = std::move(text),
                  .root = {.op = language::Op::host_call},
                  .host_function = std::move(function)};
  for (std::string& name : names) {
    tree.root.children.push_back({.op = language::Op::variable, .value = std::move(name)});
  }
  return expression_of(std::move(tree), {});
}

Expression with_constants(const Expression& expression, const Variables& constants) {
  return constants.empty() ? expression : expression_of(expression.tree(), constants);
}

}  // namespace tilewise
