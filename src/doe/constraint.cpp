#include "doe/constraint.hpp"

#include <algorithm>
#include <cmath>

#include "space/language/evaluator.hpp"
#include "space/language/operators.hpp"

namespace tilewise::doe {
namespace {

using language::Node;
using language::Op;

/// A design tries its constraints up to a million times, so they get less than other expressions.
constexpr std::uint64_t most_constraint_steps = 10'000;

void find_reads(const Node& node, std::vector<std::size_t>& slots) {
  if (node.op == Op::variable) slots.push_back(node.slot);
  for (const Node& child : node.children) find_reads(child, slots);
}

bool is_tolerance(const Node& left, Op op, const Node& right) {
  return left.op == Op::call && left.slot == language::find_builtin("abs", 1, 0) &&
         (op == Op::less || op == Op::less_equal) && right.op == Op::constant &&
         right.value.is_number();
}

bool differ_by_rounding(const Value& left, const Value& right, std::span<const Value> arguments,
                        double rounding) {
  if (!left.is_number() || !right.is_number()) return false;
  if (left.is_integer() && right.is_integer()) return false;
  double scale = std::min(std::abs(left.as_real()), std::abs(right.as_real()));
  if (scale == 0) {  // in `a + b - c == 0`, only the terms show what is small
    for (const Value& term : arguments) {
      if (term.is_number()) scale = std::max(scale, 1e-3 * std::abs(term.as_real()));
    }
  }
  return std::abs(left.as_real() - right.as_real()) < rounding * scale;
}

}  // namespace

struct Constraint::Clause {
  SyntaxTree test;
  /// Those of an `==`, `<=` or `>=`, and otherwise none.
  std::vector<SyntaxTree> sides;
};

class Constraint::Splitter {
 public:
  explicit Splitter(const SyntaxTree& whole) : locals_(whole.locals) { split(whole.root); }

  std::vector<Clause> clauses;
  std::vector<Comparison> comparisons;

 private:
  SyntaxTree part(Node root) const { return {.root = std::move(root), .locals = locals_}; }

  void split(const Node& node) {
    if (node.op == Op::logical_and) {
      for (const Node& half : node.children) split(half);
    } else if (node.op == Op::comparison) {
      const Node* left = &node.children.front();
      for (const Node& link : std::span(node.children).subspan(1)) {
        add_link(*left, link);
        left = &link.children.front();
      }
    } else {
      clauses.push_back({part(node)});
    }
  }

  void add_link(const Node& left, const Node& link) {
    const Node& right = link.children.front();
    clauses.push_back({part({.op = Op::comparison, .children = {left, link}})});
    if (link.op > Op::equal) return;
    const bool below = link.op == Op::less || link.op == Op::less_equal;
    const bool above = link.op == Op::greater || link.op == Op::greater_equal;
    Comparison comparison{.low = below ? -HUGE_VAL : 0,
                          .high = above ? HUGE_VAL : 0,
                          .strict = link.op == Op::less || link.op == Op::greater};
    if (!comparison.strict) clauses.back().sides = {part(left), part(right)};
    Node gap{.op = Op::subtract, .children = {left, right}};
    if (is_tolerance(left, link.op, right)) {
      gap = left.children.front();
      comparison.high = right.value.as_real();
      comparison.low = -comparison.high;
    }
    find_reads(gap, comparison.reads);
    comparison.gap = std::make_shared<SyntaxTree>(part(std::move(gap)));
    comparisons.push_back(std::move(comparison));
  }

  std::size_t locals_;
};

Constraint::Constraint(Expression expression) : Expression(std::move(expression)) {
  Splitter splitter(tree());
  clauses_ = std::make_shared<std::vector<Clause>>(std::move(splitter.clauses));
  comparisons_ = std::move(splitter.comparisons);
}

bool Constraint::holds(std::span<const Value> arguments, double rounding,
                       std::uint64_t& steps) const {
  const auto value_of = [&](const SyntaxTree& part) {
    return run(part, arguments, steps).value_or(Value());
  };
  return std::ranges::all_of(*clauses_, [&](const Clause& clause) {
    const std::uint64_t before = steps;
    const std::optional<Value> truth = run(clause.test, arguments, steps);
    if (!truth || truth->truthy() || clause.sides.empty()) return truth && truth->truthy();
    steps = before;  // the sides have been paid for
    return differ_by_rounding(value_of(clause.sides[0]), value_of(clause.sides[1]), arguments,
                              rounding);
  });
}

double Constraint::Comparison::gap_at(std::span<const Value> arguments,
                                      std::uint64_t& steps) const {
  language::Evaluator evaluator(*gap, arguments);
  Value value;
  try {
    value = evaluator.run();
  } catch (const language::Fault&) {
    value = {};  // `holds` reports it, if an earlier clause doesn't guard against it
  }
  steps += evaluator.steps();
  return value.is_number() && std::isfinite(value.as_real()) ? value.as_real() : NAN;
}

std::optional<Value> Constraint::run(const SyntaxTree& part, std::span<const Value> arguments,
                                     std::uint64_t& steps) const {
  language::Evaluator evaluator(part, arguments);
  std::optional<Value> result;
  try {
    result = evaluator.run();
  } catch (const language::Fault& fault) {
    if (!fault.division_by_zero) tree().report(fault);
  }
  steps += evaluator.steps();
  if (steps <= most_constraint_steps) return result;
  tree().report({fmt::format("a run's constraints take over {} steps", most_constraint_steps)});
}

}  // namespace tilewise::doe
