#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "space/effort.hpp"
#include "space/value.hpp"

namespace tilewise {
namespace language {

constexpr std::size_t max_text_bytes = 65'536;
constexpr int max_nesting = 64;
constexpr int max_tree_height = 1'000;
constexpr std::size_t max_items = 1'000'000;
constexpr std::uint64_t max_steps = effort(10'000'000);

enum class Op : std::uint8_t {
  // Leaves.
  constant,
  variable,
  local,
  // One child.
  negate,
  positive,
  invert,
  logical_not,
  // Two children.
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  logical_and,
  logical_or,
  index,
  // A comparison's children are an operand and then links, each of which has one more operand.
  comparison,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  in,
  not_in,
  is,
  is_not,
  // then, condition, otherwise
  conditional,
  // sequence, start, stop, step
  slice,
  list,
  call,
  // Calls the tree's own function with its children.
  host_call,
  // A comprehension's children are its element and then clauses, each with one child.
  comprehension,
  for_clause,
  if_clause,
};

struct Node {
  Op op = Op::constant;
  std::uint32_t position = 0;
  /// Which variable, local or function.
  std::uint32_t slot = 0;
  int height = 1;
  /// A constant, or the name of a variable, local or function.
  Value value;
  std::vector<Node> children;
};

/// What is wrong with an expression, before it is put in context for the user.
struct Fault {
  std::string message;
  std::optional<std::size_t> position;
  bool division_by_zero = false;
};

template <typename... Args>
[[noreturn]] void fault(fmt::format_string<Args...> message, Args&&... args) {
  throw Fault{fmt::format(message, std::forward<Args>(args)...)};
}

template <typename... Args>
[[noreturn]] void fault_at(std::size_t position, fmt::format_string<Args...> message,
                           Args&&... args) {
  throw Fault{fmt::format(message, std::forward<Args>(args)...), position};
}

}  // namespace language

struct SyntaxTree {
  std::string text;
  std::string place;
  language::Node root;
  std::vector<std::string> names;
  std::vector<std::size_t> name_positions;
  std::size_t locals = 0;
  std::function<Value(std::span<const Value>)> host_function;

  /// Throws InputError with the place, the text round the fault and its column.
  [[noreturn]] void report(const language::Fault& fault) const;
};

}  // namespace tilewise
