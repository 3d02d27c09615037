#include "space/expression.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "space/language/evaluator.hpp"
#include "space/language/parser.hpp"
#include "space/limits.hpp"

namespace tilewise {

void SyntaxTree::report(const language::Fault& fault) const {
  const std::string prefix = place.empty() ? "" : place + ": ";
  if (!fault.position) reject("{}{}: {}", prefix, in_quotes(text), fault.message);
  constexpr std::size_t context = 50;
  const std::size_t from = *fault.position - std::min(*fault.position, context);
  std::string excerpt = text.substr(from, 2 * context);
  // One byte to a column keeps the caret in line, and control codes off the terminal.
  std::ranges::replace_if(excerpt, [](char c) { return c == '\n' || c == '\t' || c == '\r'; }, ' ');
  std::ranges::replace_if(excerpt, [](char c) { return c < ' ' || c > '~'; }, '?');
  reject("{}column {}: {}\n  {}\n  {}^", prefix, *fault.position + 1, fault.message, excerpt,
         std::string(*fault.position - from, ' '));
}

Expression::Expression(std::string text, std::string place) {
  auto tree = std::make_shared<SyntaxTree>(SyntaxTree{std::move(text), std::move(place)});
  try {
    language::parse(*tree);
  } catch (const language::Fault& fault) {
    tree->report(fault);
  }
  tree_ = std::move(tree);
}

const std::string& Expression::text() const { return tree_->text; }
const std::string& Expression::place() const { return tree_->place; }
const std::vector<std::string>& Expression::names() const { return tree_->names; }

void Expression::check_names(std::span<const std::string> known) const {
  for (std::size_t i = 0; i < names().size(); ++i) {
    if (std::ranges::find(known, names()[i]) != known.end()) continue;
    std::string hint = did_you_mean(names()[i], known);
    if (hint.empty() && !known.empty())
      hint = fmt::format("; the names are {:.400}", join(known, ", "));
    tree_->report({"unknown name " + in_quotes(names()[i]) + hint, tree_->name_positions[i]});
  }
}

Value Expression::evaluate(const Variables& variables) const {
  return SharedSteps().evaluate(*this, variables);
}

Value Expression::evaluate_with(std::span<const Value> arguments) const {
  if (arguments.size() != names().size()) {
    fail("{} reads {} names, but got {} values", in_quotes(text()), names().size(),
         arguments.size());
  }
  try {
    return language::Evaluator(*tree_, arguments).run();
  } catch (const language::Fault& fault) {
    tree_->report(fault);
  }
}

}  // namespace tilewise
