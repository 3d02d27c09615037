#pragma once

// The analytical model: a configuration's time, from its counts.

#include "ops/family.hpp"
#include "ops/triton_ir/counts.hpp"

namespace tilewise::triton_ir {

struct Configuration {
  /// The whole numbers among the kernel's own settings, such as its block sizes.
  std::vector<int> settings;
  int warps = 4;
  int stages = 3;
  int ctas = 1;
  int register_limit = 255;
  Counts counts;
};

// X(name, value). Each multiplies a nominal figure of model.cpp; bench/costs.cpp can fit them.
// clang-format off
#define TILEWISE_TRITON_IR_COSTS(X) \
  X(launch_share, 1) \
  X(program_start, 1) \
  X(warp_start, 1) \
  X(dispatch, 1) \
  X(issue, 1) \
  X(indexing, 1) \
  X(special, 1) \
  X(wgmma, 1) \
  X(mma, 1) \
  X(shared, 1) \
  X(line, 1) \
  X(access, 1) \
  X(store, 1) \
  X(atomic, 1) \
  X(l2, 1) \
  X(dram, 1) \
  X(reread, 1) \
  X(eviction, 1) \
  X(transfer, 1) \
  X(dram_transfer, 1) \
  X(pipelined_transfer, 1) \
  X(load_wait, 1) \
  X(unrolling, 1) \
  X(pipelined_wait, 1) \
  X(warp_step, 1) \
  X(chained_step, 1) \
  X(access_step, 1) \
  X(barrier, 1) \
  X(barrier_warp, 1) \
  X(conversion, 1) \
  X(shuffle, 1) \
  X(shuffle_issue, 1) \
  X(dot_wait, 1) \
  X(spill, 1) \
  X(looped_spill, 1) \
  X(register_doubt, 1) \
  X(fetch, 1) \
  X(drift, 1) \
  X(straggling, 1) \
  X(cluster, 1) \
  X(own_share, 1) \
  X(sm_sharpness, 1) \
  X(program_sharpness, 1) \
  X(wave_sharpness, 1) \
  X(memory_sharpness, 1)
// clang-format on

struct Costs {
  TILEWISE_TRITON_IR_COSTS(TILEWISE_COST_MEMBER)

  /// All ones, whatever has been fitted. The rankers' features use these.
  static Costs nominal();
};

struct Occupancy {
  Occupancy(const Configuration& configuration, const DeviceDescription& device);

  /// Of a thread.
  double registers;
  double spilled_registers;
  /// 0 if a block doesn't fit.
  int blocks_per_sm;
  /// "registers", "shared memory" or "threads".
  std::string_view limit;
  double waves;
};

/// What the launch would take, in microseconds, if each were its only limit.
struct Limits {
  double tensor = 0;
  double issue = 0;
  double special = 0;
  double shared = 0;
  double l1 = 0;
  double l2 = 0;
  double dram = 0;
  /// Of loads, and of a program's own instructions and barriers, where too few programs are
  /// resident to hide them.
  double load_latency = 0;
  double program_latency = 0;
  /// Of the programs, to the SMs.
  double dispatch = 0;
};

struct NamedLimit {
  std::string_view key;
  std::string_view name;
  double Limits::* member;
};

inline constexpr NamedLimit named_limits[] = {
    {"tensor", "tensor cores", &Limits::tensor},
    {"issue", "instruction issue", &Limits::issue},
    {"special", "special functions", &Limits::special},
    {"shared", "shared memory", &Limits::shared},
    {"l1", "L1", &Limits::l1},
    {"l2", "L2", &Limits::l2},
    {"dram", "DRAM", &Limits::dram},
    {"load_latency", "load latency", &Limits::load_latency},
    {"program_latency", "a program's own steps", &Limits::program_latency},
    {"dispatch", "starting programs", &Limits::dispatch}};

struct Forecast {
  Limits limits;
  double launch = 0;
  double running = 0;

  double total() const { return launch + running; }
};

/// A block that doesn't fit is timed as if one did.
Forecast forecast(const Configuration& configuration, const DeviceDescription& device,
                  const Costs& costs = {});

}  // namespace tilewise::triton_ir
