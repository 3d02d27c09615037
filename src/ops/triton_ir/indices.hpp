#pragma once

// A tensor of indices, pointers or masks, as one program has it at one moment: its first element,
// and how the others differ. Following that costs the same for a tile of any size.

#include "ops/triton_ir/program.hpp"

namespace tilewise::triton_ir {

struct Indices {
  /// What an integer is taken to be if it comes from data that we don't have.
  static constexpr double assumed = 1024;

  /// A pointer's is in bytes from its argument. A mask's is the share that is true.
  double first = 0;
  /// From one element to the next. For a tensor descriptor, the tensor's shape.
  PerAxis<double> strides{};
  /// A mask's further shares, where a bound cuts one axis short.
  PerAxis<float> shares{1, 1, 1, 1};
  /// A bit for each axis along which it varies in an unknown way, or starts again at a modulus.
  std::uint8_t scattered = 0;
  std::uint8_t wrapped = 0;
  /// Whether `first` depends on such data.
  bool guessed = false;
  /// The place of the parameter that a pointer comes from.
  std::int16_t argument = nowhere;

  static Indices unknown(const Type& type);

  /// A bit for each axis.
  unsigned varying() const;
  double true_share() const { return first * shares[0] * shares[1] * shares[2] * shares[3]; }
};

/// The result of an instruction that rearranges values or works on each element. `values` has every
/// operand.
Indices evaluate(const Program& program, const Instruction& instruction,
                 std::span<const Indices> values);

}  // namespace tilewise::triton_ir
