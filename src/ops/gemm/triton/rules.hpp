#pragma once

// Triton GEMMs that load through pointers: which configurations are legal, and what each one is.
// They launch only from Python.

#include "ops/gemm/kernel_traits.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm::triton {

constexpr int max_registers = 255;

struct Candidate {
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int warps = 4;
  int stages = 3;
  /// Consecutive programs run down so many rows of tiles, and then along n.
  int group_m = 1;
  /// Programs that share each tile's k.
  int split_k = 1;
  /// The tiles of the last, partial wave are shared out among all SMs.
  bool stream_k = false;
  /// Triton's `maxnreg`.
  int register_limit = max_registers;

  bool shares_k() const { return stream_k || split_k > 1; }

  /// The tile, stages, split and order, in the terms of the other families.
  Config config() const;

  bool operator==(const Candidate&) const = default;
};

/// What the compiler would make of a candidate, found without compiling.
struct Resources {
  /// Warpgroups multiply from shared memory. Otherwise warps do from registers, with mma.sync.
  bool uses_wgmma = false;
  /// How many warps or warpgroups divide the tile's rows, and its columns.
  int parts_m = 1;
  int parts_n = 1;
  /// Whether loads run ahead of the multiplications, as asynchronous copies.
  bool pipelined = false;
  int shared_bytes = 0;

  /// Of a thread: its FP32 sums, its loads in a step, the registers that it needs, and how many of
  /// those don't fit.
  int accumulators = 0;
  int loads = 0;
  int registers = 0;
  int spilled_registers = 0;

  /// As shared memory, registers and threads allow. 0 if a block doesn't fit.
  int blocks_per_sm = 0;
};

/// Of a candidate that `build_objection` passes.
Resources resources_of(const Workload& workload, const Candidate& candidate,
                       const DeviceDescription& device);

/// How programs share the tiles. The first `shared_tiles` are laid end to end, `tile_steps` steps
/// along k each, and the first `streams` programs take `stream_steps` of those each. Each further
/// program has a whole tile.
struct Launch {
  std::int64_t programs = 0;
  std::int64_t shared_tiles = 0;
  std::int64_t streams = 0;
  std::int64_t stream_steps = 0;
  std::int64_t tile_steps = 0;

  std::int64_t whole_tiles() const { return programs - streams; }
};

Launch launch_of(const Problem& problem, const Candidate& candidate,
                 const DeviceDescription& device);

/// Why no kernel of the family can run the workload, or null if one can.
const char* refusal(const Workload& workload, const DeviceDescription& device);

/// Why Triton can't compile the candidate for any problem, or null.
const char* build_objection(const Candidate& candidate);

/// Why the candidate can't run the workload, or null if it can. One that spills is legal.
const char* objection(const Workload& workload, const Candidate& candidate,
                      const DeviceDescription& device);

}  // namespace tilewise::gemm::triton
