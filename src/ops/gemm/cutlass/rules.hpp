#pragma once

// CUTLASS's SM90 kernels: which are legal, and what each one is. No CUTLASS header is needed.

#include "ops/gemm/kernel_traits.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm::cutlass {

/// The deepest ring that is offered. A listed kernel may have a deeper one.
constexpr int max_stages = 16;

/// A kernel from the SM90 CollectiveBuilder, with its run-time settings.
struct Candidate {
  /// `swizzle` is CUTLASS's `max_swizzle_size`, and `split_k` goes through a workspace.
  Config config;
  /// Whether it has the stream-K scheduler. A `split_k` of 1 then forces stream-K.
  bool stream_k = false;

  bool operator==(const Candidate&) const = default;
};

/// One line for people.
std::string describe(const Candidate& candidate);

inline int warpgroups_per_tile(const Config& config) {
  return config.schedule == Schedule::cooperative ? 2 : 1;
}

/// What the compiler would report, found without compiling.
struct Resources {
  int shared_bytes = 0;
  /// Of a thread that multiplies: its FP32 sums, all it needs, and how many of those don't fit.
  int accumulators = 0;
  int registers = 0;
  int spilled_registers = 0;
  /// The results that go through shared memory at a time. 0 with a direct store.
  int store_tile_m = 0;
  int store_tile_n = 0;
  /// The width of its wgmma instruction. A tile of 208 columns takes 13 narrow, slow ones.
  int wgmma_n = 0;
  /// Whether FP8 sums are added to a second set of registers along k.
  bool promotes = false;
};

Resources resources_of(const Problem& problem, const Config& config);

/// The most stages that fit, whatever `config.stages` is. May be less than 2.
int most_stages(const Problem& problem, Config config, const DeviceDescription& device);

/// Why no kernel of the family can run the workload, or null if one can.
const char* refusal(const Workload& workload, const DeviceDescription& device);

/// Why the candidate can't be built for the problem's types, whatever its sizes, or null.
const char* build_objection(const Problem& problem, const Candidate& candidate);

/// Why the candidate can't run the workload, or null if it can.
const char* objection(const Workload& workload, const Candidate& candidate,
                      const DeviceDescription& device);

}  // namespace tilewise::gemm::cutlass
