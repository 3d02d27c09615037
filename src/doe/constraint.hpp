#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "space/expression.hpp"

namespace tilewise::doe {

/// An expression that every run must meet. It is split at each `and` and each link of a chained
/// comparison, so that a design can solve for its comparisons as well as test them.
class Constraint : public Expression {
 public:
  /// A comparison of numbers, as `low <= gap <= high`. The gap is its left side less its right,
  /// or the `x` of `abs(x) < 0.01`.
  struct Comparison {
    std::shared_ptr<const SyntaxTree> gap;
    double low = 0;
    double high = 0;
    bool strict = false;
    /// Which of `names()` it reads.
    std::vector<std::size_t> reads;

    /// NaN where it is no number. Adds its cost to `steps`.
    double gap_at(std::span<const Value> arguments, std::uint64_t& steps) const;
  };

  explicit Constraint(Expression expression);
  explicit Constraint(std::string text) : Constraint(Expression(std::move(text))) {}

  const std::vector<Comparison>& comparisons() const { return comparisons_; }

  /// `arguments[i]` is the value of `names()[i]`. Reals that differ by less than the share
  /// `rounding` count as equal, and a constraint that divides by zero does not hold. Adds its cost
  /// to `steps`, and throws InputError once they are too many for one run.
  bool holds(std::span<const Value> arguments, double rounding, std::uint64_t& steps) const;

 private:
  struct Clause;
  class Splitter;

  /// Empty after a division by zero.
  std::optional<Value> run(const SyntaxTree& part, std::span<const Value> arguments,
                           std::uint64_t& steps) const;

  std::shared_ptr<const std::vector<Clause>> clauses_;
  std::vector<Comparison> comparisons_;
};

}  // namespace tilewise::doe
