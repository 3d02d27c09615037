#pragma once

#include <span>

#include "space/language/syntax.hpp"

namespace tilewise::language {

/// Bounds the time and memory of one evaluation. A step is an operation, or an item or byte
/// touched.
class Meter {
 public:
  void charge(std::uint64_t steps) {
    steps_ += steps;
    if (steps_ > max_steps) refuse();
  }
  /// Charges for all that a string or list holds, since shared lists can hide their true size.
  void weigh(const Value& value) {
    if (value.is_string() || value.is_list()) weigh_contents(value, 0);
  }
  /// Call before making a string or list of this length.
  void allow(double length);
  std::uint64_t steps() const { return steps_; }

 private:
  [[noreturn]] static void refuse();
  void weigh_contents(const Value& value, int depth);

  std::uint64_t steps_ = 0;
};

// Python's operators. They throw Fault.

Value apply_unary(Op op, const Value& operand);
Value apply_binary(Op op, const Value& left, const Value& right, Meter& meter);
bool compare(Op op, const Value& left, const Value& right, Meter& meter);
Value item_at(const Value& sequence, const Value& index, Meter& meter);
Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step,
               Meter& meter);

/// A list as it is, or a string as the list of its characters.
Value iterable(const Value& value, Meter& meter);
/// Unlike `Value::as_integer`, refuses a whole real.
std::int64_t strict_integer(const Value& value);
/// Python's name for the value's type.
std::string_view type_name(const Value& value);

/// The function's number. Throws Fault if there is none, or it takes another number of arguments.
std::uint32_t find_builtin(std::string_view name, std::size_t arguments, std::size_t position);

Value call_builtin(std::uint32_t function, std::span<const Value> arguments, Meter& meter);

}  // namespace tilewise::language
