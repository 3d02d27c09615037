// Triton 3.6's choices of instructions and layouts, and what ptxas makes of them. The tests hold
// these rules against models/data/triton/resources.csv.

#include "ops/gemm/triton/rules.hpp"

namespace tilewise::gemm::triton {
namespace {

constexpr int registers_per_sm = 65536;
/// Indices, strides and the loop's state.
constexpr int bookkeeping_registers = 24;

void divide_among_warpgroups(const Candidate& candidate, Resources& resources) {
  resources.parts_m = std::min(candidate.warps / 4, candidate.tile_m / 64);
  resources.parts_n = candidate.warps / 4 / resources.parts_m;
}

/// The side that has more instructions of 16 × 8 left is halved, again and again.
void divide_among_warps(const Candidate& candidate, Resources& resources) {
  while (resources.parts_m * resources.parts_n < candidate.warps) {
    const bool taller =
        candidate.tile_m / (16 * resources.parts_m) >= candidate.tile_n / (8 * resources.parts_n);
    (taller ? resources.parts_m : resources.parts_n) *= 2;
  }
}

/// cp.async moves at least 4 bytes, and wgmma can't read FP8 across k.
bool can_copy_asynchronously(const Workload& workload, bool uses_wgmma) {
  const Problem& problem = workload.problem;
  const bool along_k = problem.a_layout == Layout::row && problem.b_layout == Layout::col;
  if (uses_wgmma && is_fp8(problem.dtype) && !along_k) return false;
  return workload.aligned_inputs() || multiplied_bytes(problem) == 4;
}

int registers_needed(const Workload& workload, const Candidate& candidate,
                     const Resources& resources) {
  // A copy keeps an address and a mask. A load keeps its data too, but single elements share.
  const double per_load = !workload.aligned_inputs() ? 1.6 : resources.pipelined ? 3 : 5;
  int registers =
      bookkeeping_registers + resources.accumulators + static_cast<int>(per_load * resources.loads);
  if (!resources.uses_wgmma) {
    // The operands of one mma.sync's depth, and of the next.
    registers += (candidate.tile_m / resources.parts_m + candidate.tile_n / resources.parts_n) / 2;
  }
  return registers + (candidate.shares_k() ? 36 : 0);
}

int resident_blocks(int warps, int registers, int shared_bytes, const DeviceDescription& device) {
  const bool data_centre = device.compute_capability % 10 == 0 && device.compute_capability < 120;
  // Each of an SM's four schedulers has a quarter of its registers.
  const int by_registers = registers_per_sm / 4 / (32 * round_up(registers, 8)) * 4;
  return std::min({std::min(by_registers, data_centre ? 64 : 48) / warps, data_centre ? 32 : 16,
                   device.shared_bytes_per_sm / (shared_bytes + 1024)});
}

}  // namespace

Resources resources_of(const Workload& workload, const Candidate& candidate,
                       const DeviceDescription& device) {
  const int element = multiplied_bytes(workload.problem);
  const int threads = 32 * candidate.warps;
  const int stage_bytes = (candidate.tile_m + candidate.tile_n) * candidate.tile_k * element;
  Resources resources{.uses_wgmma = device.compute_capability == 90 && candidate.tile_m >= 64 &&
                                    candidate.tile_n >= 16 && candidate.warps >= 4};
  (resources.uses_wgmma ? divide_among_warpgroups : divide_among_warps)(candidate, resources);

  resources.pipelined =
      candidate.stages > 1 && can_copy_asynchronously(workload, resources.uses_wgmma);
  // With mma.sync, the stage that is being multiplied has moved on to registers.
  const int buffers = resources.pipelined ? candidate.stages - (resources.uses_wgmma ? 0 : 1) : 1;
  resources.shared_bytes = buffers * stage_bytes;

  resources.accumulators = std::max(4, candidate.tile_m * candidate.tile_n / threads);
  resources.loads =
      ceil_div(stage_bytes, threads * (workload.aligned_inputs() ? row_alignment : element));
  resources.registers = registers_needed(workload, candidate, resources);
  const int available =
      std::min({max_registers, candidate.register_limit, registers_per_sm / threads});
  resources.spilled_registers = std::max(0, resources.registers - available);

  // The sums of a single wgmma can't be spilled, and ptxas gives up.
  const int widest = std::min(256, candidate.tile_n / resources.parts_n);
  if (!resources.uses_wgmma || widest / 2 + bookkeeping_registers < available) {
    resources.blocks_per_sm = resident_blocks(
        candidate.warps, std::min(resources.registers, available), resources.shared_bytes, device);
  }
  return resources;
}

}  // namespace tilewise::gemm::triton
