#include "space/language/evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "space/language/operators.hpp"

namespace tilewise::language {

// About what a short Python function costs.
constexpr std::uint64_t host_call_steps = 50;

Value Evaluator::run() {
  try {
    Value result = evaluate(tree_.root);
    meter_.weigh(result);
    return result;
  } catch (Fault& fault) {
    fault.position = position_;
    throw;
  }
}

double Evaluator::violation() {
  try {
    return violation(tree_.root);
  } catch (Fault& fault) {
    fault.position = position_;
    throw;
  }
}

Value Evaluator::evaluate(const Node& node) {
  meter_.charge(1);
  if (node.op == Op::variable) return values_[slots_.empty() ? node.slot : slots_[node.slot]];
  if (node.op == Op::constant) return node.value;
  if (node.op < Op::add || node.op > Op::shift_right) return evaluate_compound(node);
  const Value left = evaluate(node.children[0]);
  const Value right = evaluate(node.children[1]);
  position_ = node.position;
  return apply_binary(node.op, left, right, meter_);
}

Value Evaluator::evaluate_compound(const Node& node) {
  switch (node.op) {
    case Op::local: return locals_[node.slot];
    case Op::logical_not: return !evaluate(node.children[0]).truthy();
    case Op::logical_and:
    case Op::logical_or: {
      Value left = evaluate(node.children[0]);
      return left.truthy() == (node.op == Op::logical_or) ? left : evaluate(node.children[1]);
    }
    case Op::conditional:
      return evaluate(node.children[evaluate(node.children[1]).truthy() ? 0 : 2]);
    case Op::comparison: {
      Value left;
      Value right;
      return broken_link(node, left, right) == nullptr;
    }
    case Op::comprehension: {
      Value::List items;
      comprehend(node, 1, items);
      return Value(std::move(items));
    }
    default: break;
  }
  Value::List operands = evaluate_children(node);
  switch (node.op) {
    case Op::index: return item_at(operands[0], operands[1], meter_);
    case Op::slice: return slice_of(operands[0], operands[1], operands[2], operands[3], meter_);
    case Op::call: return call_builtin(node.slot, operands, meter_);
    case Op::host_call: meter_.charge(host_call_steps); return tree_.host_function(operands);
    case Op::list:
      for (const Value& item : operands) meter_.weigh(item);
      return Value(std::move(operands));
    default: return apply_unary(node.op, operands[0]);
  }
}

Value::List Evaluator::evaluate_children(const Node& node) {
  meter_.charge(4);  // for the allocation
  Value::List values;
  values.reserve(node.children.size());
  for (const Node& child : node.children) values.push_back(evaluate(child));
  position_ = node.position;
  return values;
}

const Node* Evaluator::broken_link(const Node& node, Value& left, Value& right) {
  right = evaluate(node.children[0]);
  for (const Node& link : std::span(node.children).subspan(1)) {
    left = std::exchange(right, evaluate(link.children[0]));
    position_ = link.position;
    if (!compare(link.op, left, right, meter_)) return &link;
  }
  return nullptr;
}

void Evaluator::comprehend(const Node& node, std::size_t clause, Value::List& items) {
  if (clause == node.children.size()) {
    items.push_back(evaluate(node.children[0]));
    position_ = node.position;
    meter_.weigh(items.back());
    if (items.size() > max_items) meter_.allow(static_cast<double>(items.size()));
    return;
  }
  const Node& current = node.children[clause];
  const Value operand = evaluate(current.children[0]);
  if (current.op == Op::if_clause) {
    if (operand.truthy()) comprehend(node, clause + 1, items);
    return;
  }
  position_ = current.position;
  const Value sequence = iterable(operand, meter_);
  for (const Value& item : sequence.as_list()) {
    locals_[current.slot] = item;
    comprehend(node, clause + 1, items);
  }
}

double Evaluator::violation(const Node& node) {
  if (node.op == Op::logical_and) {
    const double first = violation(node.children[0]);
    // The second half may be safe to evaluate only once the first holds.
    return first > 0 ? first + 64 : violation(node.children[1]);
  }
  if (node.op == Op::logical_or) {
    const double first = violation(node.children[0]);
    return first > 0 ? std::min(first, violation(node.children[1])) : 0;
  }
  if (node.op != Op::comparison) return evaluate(node).truthy() ? 0 : 1;
  Value left;
  Value right;
  if (broken_link(node, left, right) == nullptr) return 0;
  if (!left.is_number() || !right.is_number()) return 1;
  const double gap = std::abs(left.as_real() - right.as_real());
  return 1 + (std::isfinite(gap) ? std::log1p(gap) : 0);
}

}  // namespace tilewise::language
