#pragma once

// The second family, in kernels/gemm/mma/: which configurations are legal, and what each one is. It
// has the mma.sync kernel, and a scalar one for results that are too small for any tile.

#include "gemm/mma/shape.cuh"
#include "ops/gemm/native/family.hpp"

namespace tilewise::gemm::mma {

inline bool is_scalar(const Config& config) { return config.schedule == Schedule::scalar; }

/// The scalar kernel's parts of k are multiples of this, which keeps them aligned.
constexpr int scalar_tile_k = 64;
using kernel::scalar_occupancy;

/// Of a tile, unless its shape overlaps steps, which takes twice as many. FP8 is mostly summed
/// twice over.
inline int most_sums(const Problem& problem) { return 128 * (is_fp8(problem.dtype) ? 64 : 128); }

/// Why the family can't run the workload, or null if it can.
const char* refusal(const Workload& workload, const DeviceDescription& device);
/// The same for one configuration.
const char* objection(const Workload& workload, const Config& config,
                      const DeviceDescription& device);

kernel::Spec spec_of(const Workload& workload, const Config& config);

/// Whether the lines of A, or of B, fail to start and end on 16 bytes.
bool is_ragged(const Workload& workload, bool is_b);

/// A block of the mma.sync kernel. Offsets and sizes are in bytes of shared memory.
struct Block {
  Block(const Workload& workload, const Config& config);

  kernel::MmaShape shape;
  int a_side_offset;
  int b_side_offset;
  int stage_bytes;
  int crew_bytes;

  int shared_bytes() const { return shape.crews * crew_bytes; }
  int per_sm(const DeviceDescription& device) const {
    return std::min(shape.register_occupancy(), device.blocks_with(shared_bytes()));
  }
};

/// How the scalar kernel's threads lie. Neighbours go along the larger operand's lines.
struct Lanes {
  Lanes(const Workload& workload, const Config& config);

  int slots;
  int slices;
  bool along_m;
  bool slices_adjacent;
  bool loads_units;
};

/// The blocks' worth of work in one part of k.
std::int64_t block_count(const Workload& workload, const Config& config);

/// For one call, of the workload that `plan` was made for.
kernel::MmaParams mma_params(const native::LaunchPlan& plan, const Call& call);
kernel::ScalarParams scalar_params(const native::LaunchPlan& plan, const Call& call);

}  // namespace tilewise::gemm::mma
