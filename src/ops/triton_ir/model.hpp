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

// X(name, value). Each multiplies a nominal figure of model.cpp, and bench/costs.cpp fits them. The
// rankers' features read them, so train again after a change.
// clang-format off
#define TILEWISE_TRITON_IR_COSTS(X) \
  X(launch_share, 1.055) \
  X(program_start, 0.6078) \
  X(warp_start, 0.8835) \
  X(dispatch, 0.8297) \
  X(issue, 1.561) \
  X(indexing, 0.6103) \
  X(special, 0.7484) \
  X(wgmma, 0.8114) \
  X(mma, 0.7714) \
  X(shared, 1.133) \
  X(line, 1.023) \
  X(request, 1.693) \
  X(restore, 0.82) \
  X(access, 0.9775) \
  X(store, 0.9095) \
  X(atomic, 1.031) \
  X(l2, 0.832) \
  X(dram, 0.7673) \
  X(reread, 0.9587) \
  X(second_pass, 0.9984) \
  X(l2_room, 0.9894) \
  X(eviction, 0.9854) \
  X(transfer, 0.8887) \
  X(dram_transfer, 1.115) \
  X(pipelined_transfer, 1.201) \
  X(load_wait, 1.447) \
  X(unrolling, 1.388) \
  X(pipelined_wait, 0.9276) \
  X(shallow_wait, 0.7994) \
  X(warp_step, 3.089) \
  X(chained_step, 1.168) \
  X(access_step, 0.7283) \
  X(barrier, 0.7605) \
  X(barrier_warp, 0.618) \
  X(conversion, 0.998) \
  X(shuffle, 1.227) \
  X(shuffle_issue, 1.95) \
  X(dot_wait, 1.251) \
  X(spill, 1.711) \
  X(looped_spill, 0.5171) \
  X(forced_spill, 0.9998) \
  X(register_doubt, 0.9014) \
  X(fetch, 1.217) \
  X(drift, 1.066) \
  X(straggling, 1.337) \
  X(cluster, 1) \
  X(own_share, 1.067) \
  X(sm_sharpness, 0.9771) \
  X(program_sharpness, 0.8882) \
  X(wave_sharpness, 1.071) \
  X(memory_sharpness, 0.7842)
// clang-format on

struct Costs {
  TILEWISE_TRITON_IR_COSTS(TILEWISE_COST_MEMBER)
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
