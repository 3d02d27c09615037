#pragma once

// A kernel as Triton's front end leaves it, for one set of compile-time arguments. It has no names.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tilewise::triton_ir {

/// A tensor with more has its leading axes folded into one, and its indices are not followed.
constexpr int most_axes = 4;
template <typename T>
using PerAxis = std::array<T, most_axes>;

/// Places in `Program::values`, `instructions` and `blocks`.
using Id = int;
constexpr Id nowhere = -1;

struct Type {
  enum class Kind : std::uint8_t { integer, real, pointer, descriptor };

  Kind kind = Kind::integer;
  /// Of an element, or of what it points to.
  int bits = 32;
  int rank = 0;
  PerAxis<int> shape{1, 1, 1, 1};
  bool folded = false;

  double size() const { return 1.0 * shape[0] * shape[1] * shape[2] * shape[3]; }
  double element_bytes() const { return bits < 8 ? 1 : bits / 8.0; }
  double bytes() const { return size() * element_bytes(); }
  bool is_mask() const { return kind == Kind::integer && bits == 1; }
};

/// Triton's operations, as far as the estimate tells them apart.
enum class Op : std::uint8_t {
  // These make or rearrange values, and cost nothing.
  constant,
  program_id,
  program_count,
  range,
  splat,
  expand,
  broadcast,
  transpose,
  reshape,
  // These work on each element.
  cast,
  add,
  subtract,
  multiply,
  divide,
  remainder,
  shift_left,
  shift_right,
  minimum,
  maximum,
  bit_and,
  bit_or,
  bit_xor,
  compare,
  select,
  offset,
  arithmetic,
  // Global memory, through pointers and through tensor descriptors.
  load,
  store,
  atomic,
  describe,
  tile_load,
  tile_store,
  // Threads work together.
  dot,
  reduce,
  scan,
  permute,
  barrier,
  // Control.
  for_loop,
  while_loop,
  branch,
  yield,
  jump,
  finish,
};

inline bool is_view(Op op) { return op >= Op::splat && op <= Op::reshape; }
inline bool is_elementwise(Op op) { return op >= Op::cast && op <= Op::arithmetic; }
inline bool is_load(Op op) { return op == Op::load || op == Op::tile_load; }
inline bool is_access(Op op) {
  return op >= Op::load && op <= Op::tile_store && op != Op::describe;
}
inline bool is_loop(Op op) { return op == Op::for_loop || op == Op::while_loop; }
inline bool is_control(Op op) { return op >= Op::for_loop; }

enum class Comparison : std::uint8_t { equal, unequal, less, at_most, greater, at_least };

/// What the compiler can prove of a value along each axis, in elements: runs of consecutive values,
/// a power of two that divides each run's first, and runs of equal values. 0 in a hint says
/// nothing.
struct Alignment {
  PerAxis<int> contiguity{1, 1, 1, 1};
  PerAxis<int> divisibility{1, 1, 1, 1};
  PerAxis<int> constancy{1, 1, 1, 1};
};

struct Instruction {
  Op op = Op::arithmetic;
  Id block = nowhere;
  std::vector<Id> operands;
  std::vector<Id> results;
  /// Those that it holds, or that it jumps to.
  std::vector<Id> blocks;
  /// Instructions follow those that they hold, which start here.
  Id first = nowhere;

  /// For each element: a thread's instructions, and those of them for the special function unit.
  float cost = 0;
  float special_cost = 0;
  /// A constant, a range's start, an axis, a loop's own number of stages, or the passes that a dot
  /// of 32-bit numbers makes through the tensor cores.
  double number = 0;
  Comparison comparison = Comparison::equal;
  /// The source of each axis of a transposition.
  PerAxis<int> order{0, 1, 2, 3};
  /// From `tl.multiple_of` and its like.
  Alignment hint{{}, {}, {}};
};

struct Block {
  std::vector<Id> arguments;
  /// The last one yields, jumps or finishes, unless the block is empty.
  std::vector<Id> instructions;
  /// The instruction that holds it.
  Id owner = nowhere;
};

struct Variable {
  Type type;
  /// For a block's argument, `nowhere`.
  Id definition = nowhere;
  Id block = nowhere;
  /// The instructions that take it, in order.
  std::vector<Id> uses;
  Alignment alignment;
};

struct Program {
  std::vector<Variable> values;
  std::vector<Instruction> instructions;
  std::vector<Block> blocks;
  Id entry = nowhere;

  const Type& type(Id value) const { return values[value].type; }
  /// Null for a block's argument.
  const Instruction* definition(Id value) const {
    const Id place = values[value].definition;
    return place == nowhere ? nullptr : &instructions[place];
  }
  std::span<const Id> parameters() const { return blocks[entry].arguments; }
  std::span<const Id> yielded(Id block) const {
    return instructions[blocks[block].instructions.back()].operands;
  }

  /// Of a load, store or atomic operation: the tile that it moves, and its mask or `nowhere`.
  const Type& tile(const Instruction& access) const;
  Id mask(const Instruction& access) const;

  /// Each pair of values of which the first flows into the second, at a loop, branch or jump.
  std::vector<std::pair<Id, Id>> handovers(const Instruction& control) const;
};

/// One operation, as a walk with Triton's bindings gives it. The numbers only tell things apart.
struct WalkedOperation {
  using Handle = std::uint64_t;
  using Typed = std::pair<Handle, std::string>;

  std::string name;
  Handle block = 0;
  std::vector<Handle> operands;
  std::vector<Typed> results;
  std::vector<Handle> regions;
};

struct WalkedBlock {
  WalkedOperation::Handle block = 0;
  WalkedOperation::Handle region = 0;
  std::vector<WalkedOperation::Typed> arguments;
};

/// From a module with one function: its operations, each after those that it holds, and its blocks
/// in order. The bindings don't give attributes, so those come from the `printed` module. Throws
/// InputError if it can't be read.
Program read_program(std::span<const WalkedOperation> operations,
                     std::span<const WalkedBlock> blocks, std::string_view printed);

/// Fills in each value's alignment from those of the parameters, by the compiler's own rules.
void infer_alignments(Program& program);

}  // namespace tilewise::triton_ir
