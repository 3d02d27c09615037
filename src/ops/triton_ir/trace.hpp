#pragma once

// What a launch does, found by following a few of its programs through their integer arithmetic.
// None of it depends on the number of warps or stages.

#include "ops/triton_ir/program.hpp"

namespace tilewise::triton_ir {

/// What is passed for one of a program's parameters.
struct Argument {
  double value = 0;
  /// Of a tensor. It may be infinite.
  double bytes = 0;
  /// Its elements, if they are integers that steer the kernel, and are at hand.
  std::span<const std::int64_t> contents;
};

using Grid = std::array<std::int64_t, 3>;

/// What one load, store or atomic operation moves.
struct Moved {
  /// Of the elements that the mask lets through.
  double bytes = 0;
  /// Of the 32-byte sectors that they lie in.
  double sector_bytes = 0;
  /// The 128-byte lines that they touch.
  double lines = 0;
  /// The whole tiles that all this comes to, and the bytes between their elements.
  double tiles = 0;
  PerAxis<double> strides{};
};

/// Means over the programs, unless said otherwise.
struct Trace {
  double programs = 0;
  /// How often each block runs, and what each instruction moves in all.
  std::vector<double> runs;
  std::vector<Moved> moved;
  /// The longest program's length over the mean.
  double imbalance = 1;
  /// The distinct bytes of the whole launch.
  double read_footprint = 0;
  double written_footprint = 0;
  /// Whether a loop or a branch depends on data that we don't have.
  bool guessed = false;
};

/// Immutable, and safe to use from any thread.
class Tracer {
 public:
  explicit Tracer(Program program);

  const Program& program() const { return program_; }
  /// The places of the parameters whose `contents` a trace would read.
  const std::vector<int>& steering_parameters() const { return steering_parameters_; }

  /// Throws InputError unless there is an argument for each parameter.
  Trace trace(std::span<const Argument> arguments, const Grid& grid) const;

 private:
  class Run;

  void mark_steering();
  void find_steering_parameters();

  Program program_;
  /// Whether a value decides an address, a mask, a loop or a branch. Only those are followed.
  std::vector<bool> steers_;
  /// For each block, the instructions to follow.
  std::vector<std::vector<Id>> steps_;
  std::vector<int> steering_parameters_;
};

}  // namespace tilewise::triton_ir
