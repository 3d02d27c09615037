#pragma once

// The hardware estimate: what one configuration of a kernel would do on one problem. The analytical
// model, the rankers' features and the explanations all read it, and tables of timings hold it.

#include "ops/triton_ir/mapping.hpp"
#include "ops/triton_ir/trace.hpp"

namespace tilewise::triton_ir {

// X(name). Tables name their columns so, which is why a count that changes its meaning needs a new
// name. Those of the first list are for a mean program, and its instructions are one warp's.
// clang-format off
#define TILEWISE_PROGRAM_COUNTS(X) \
  X(loop_trips) \
  X(instructions) \
  X(index_instructions) /* on tensors of addresses and masks */ \
  X(chained_steps)      /* arithmetic that waits for the result before it */ \
  X(special_instructions) \
  X(memory_instructions) \
  X(tile_bytes)         /* of all loads and stores, as if nothing were masked */ \
  X(loaded_bytes) \
  X(stored_bytes) \
  X(atomic_bytes) \
  X(loaded_sector_bytes) \
  X(stored_sector_bytes) \
  X(lines) \
  X(requested_lines)    /* counted for each instruction of each warp that touches them */ \
  X(restored_bytes)     /* of sectors that several instructions write in parts */ \
  X(pipelined_bytes) \
  X(descriptor_bytes) \
  X(load_waits)         /* round trips to memory that nothing hides */ \
  X(unrolled_waits)     /* those of them in short loops without stores, which ptxas unrolls */ \
  X(pipelined_waits)    /* trips of pipelined loops, each divided by how far its loads run ahead */ \
  X(shallow_waits)      /* those trips in which wgmma's loads run only one ahead */ \
  X(dots) \
  X(dot_operations) \
  X(wgmma_operations)   /* as 16-bit ones, with those that warps repeat */ \
  X(mma_operations) \
  X(reductions) \
  X(shuffle_steps) \
  X(shuffles) \
  X(conversions)        /* of a tensor to another spread */ \
  X(barriers) \
  X(shared_traffic)
#define TILEWISE_LAUNCH_COUNTS(X) \
  X(programs) \
  X(imbalance) \
  X(read_footprint) \
  X(written_footprint) \
  X(guessed) \
  X(dot_m)              /* of the dot that does most */ \
  X(dot_n) \
  X(dot_k) \
  X(code_instructions)  /* each of which is fetched, however often it runs */ \
  X(live_registers)     /* the most that a thread's values take at once */ \
  X(registers) \
  X(shared_bytes)
// clang-format on

struct Counts {
#define TILEWISE_COUNT_MEMBER(name) double name = 0;
  TILEWISE_PROGRAM_COUNTS(TILEWISE_COUNT_MEMBER)
  TILEWISE_LAUNCH_COUNTS(TILEWISE_COUNT_MEMBER)
#undef TILEWISE_COUNT_MEMBER

  bool operator==(const Counts&) const = default;
};

struct CountColumn {
  std::string_view name;
  double Counts::* member;
};

#define TILEWISE_COUNT_COLUMN(name) {#name, &Counts::name},
inline constexpr CountColumn program_counts[] = {TILEWISE_PROGRAM_COUNTS(TILEWISE_COUNT_COLUMN)};
inline constexpr CountColumn count_columns[] = {TILEWISE_PROGRAM_COUNTS(TILEWISE_COUNT_COLUMN)
                                                    TILEWISE_LAUNCH_COUNTS(TILEWISE_COUNT_COLUMN)};
#undef TILEWISE_COUNT_COLUMN

/// A program's part of the estimate that is the same for any problem.
class Plan {
 public:
  /// The program must outlive it.
  Plan(const Program& program, int warps, int stages, const DeviceDescription& device);

  /// The trace must be of the same program.
  Counts counts(const Trace& trace) const;

 private:
  Mapping mapping_;
  Resources resources_;
  double registers_;
  /// For one run of each block.
  std::vector<Counts> blocks_;
};

}  // namespace tilewise::triton_ir
