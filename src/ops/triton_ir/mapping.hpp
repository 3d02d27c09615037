#pragma once

// How the compiler would lay a program out on the hardware, for a number of warps and stages. These
// are Triton 3.6's rules, much simplified.

#include "device/description.hpp"
#include "ops/triton_ir/program.hpp"

namespace tilewise::triton_ir {

/// How a tensor is dealt out: along each axis, a thread's run of elements, and the lanes and the
/// warps that lie side by side. What is smaller than that is held by several threads.
struct Spread {
  enum class Origin : std::uint8_t { free, memory, tensor_cores };

  PerAxis<int> run{1, 1, 1, 1};
  PerAxis<int> lanes{1, 1, 1, 1};
  PerAxis<int> warps{1, 1, 1, 1};
  /// A free one takes whatever spread its user wants.
  Origin origin = Origin::free;
  /// The axis along which neighbouring lanes lie.
  int fastest = 0;

  /// The elements that a thread holds.
  double held(const Type& type, int axis) const;
  double held(const Type& type) const;
};

enum class Multiplier : std::uint8_t { wgmma, mma, fma };

/// What is decided for one instruction.
struct Placement {
  /// Of a load or store, and the elements that one of its instructions moves.
  Spread spread;
  int width = 1;
  /// For a load that runs ahead of its loop: by how many trips, and its buffers in shared memory.
  int lead = 0;
  int buffers = 0;
  /// Of a dot.
  Multiplier multiplier = Multiplier::fma;
  /// The values that are wanted in another spread, and their bytes, which pass through shared
  /// memory.
  int conversions = 0;
  double converted_bytes = 0;
};

/// What is decided for one value.
struct Holding {
  Spread spread;
  /// It comes from memory or is real, unlike an index, which is cheaper to compute again than to
  /// keep.
  bool is_data = false;
  /// Whether data is computed from it, and not just addresses and their masks.
  bool feeds_data = false;
  /// Whether a dot reads it from shared memory.
  bool is_staged = false;
};

struct Mapping {
  Mapping(const Program& program, int warps, int stages, const DeviceDescription& device);

  const Program& program;
  const int warps;
  std::vector<Placement> placements;
  std::vector<Holding> holdings;

  double held(Id value) const { return holdings[value].spread.held(program.type(value)); }
  /// A thread's instructions for a load or store.
  double accesses(Id place) const;
  /// The value of which this is a transposition, or else itself.
  Id untransposed(Id value) const;
};

/// The sizes of a dot, whose result may have a leading axis of `batch`.
struct DotShape {
  DotShape(const Program& program, const Instruction& dot);

  int row_axis;
  double batch;
  double m;
  double n;
  double k;
  /// Of an operand's element.
  double bytes;
};

/// The most that is live at once: in a thread, and in a block.
struct Resources {
  double live_registers = 0;
  double shared_bytes = 0;
};

Resources resources_of(const Mapping& mapping);

}  // namespace tilewise::triton_ir
