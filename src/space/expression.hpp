#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "space/value.hpp"

namespace tilewise {

struct SyntaxTree;

/// A Python expression, parsed once and evaluated within fixed limits. It can only compute: there
/// is no way to reach a file, a module or an attribute. Cheap to copy, and safe to share between
/// threads. Every fault is an InputError that gives the place, the text and the column.
class Expression {
 public:
  /// `place` says where the text came from, such as "spec.json: Conditions[2]".
  explicit Expression(std::string text, std::string place = {});

  const std::string& text() const;
  const std::string& place() const;
  /// The variables that it reads, in order of first use.
  const std::vector<std::string>& names() const;

  /// Rejects the expression if it reads a variable outside `known`, suggesting the nearest one.
  void check_names(std::span<const std::string> known) const;

  Value evaluate(const Variables& variables = {}) const;
  /// `arguments[i]` is the value of `names()[i]`.
  Value evaluate_with(std::span<const Value> arguments) const;

  const SyntaxTree& tree() const { return *tree_; }

 private:
  std::shared_ptr<const SyntaxTree> tree_;
};

}  // namespace tilewise
