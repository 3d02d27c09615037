#pragma once

#include <span>

#include "space/language/operators.hpp"

namespace tilewise::language {

/// One evaluation of a tree. Its methods throw Fault.
class Evaluator {
 public:
  /// The tree's i-th name stands for `values[slots[i]]`, or for `values[i]` if there are no slots.
  Evaluator(const SyntaxTree& tree, std::span<const Value> values,
            std::span<const std::size_t> slots = {})
      : tree_(tree), values_(values), slots_(slots), locals_(tree.locals) {}

  Value run();
  /// Zero if the expression is true, and otherwise larger the further its comparisons are from
  /// holding. This is the slope that leads a search to rare valid configurations.
  double violation();
  std::uint64_t steps() const { return meter_.steps(); }

 private:
  Value evaluate(const Node& node);
  Value evaluate_compound(const Node& node);
  double violation(const Node& node);
  Value::List evaluate_children(const Node& node);
  /// The first link of a comparison that fails, if any, with its operands.
  const Node* broken_link(const Node& node, Value& left, Value& right);
  void comprehend(const Node& node, std::size_t clause, Value::List& items);

  const SyntaxTree& tree_;
  std::span<const Value> values_;
  std::span<const std::size_t> slots_;
  std::vector<Value> locals_;
  Meter meter_;
  std::uint32_t position_ = 0;  // of the operation in progress, for faults
};

}  // namespace tilewise::language
