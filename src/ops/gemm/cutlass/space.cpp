#include "ops/gemm/cutlass/space.hpp"

namespace tilewise::gemm::cutlass {
namespace {

/// The settings that need no recompiling. They never make a legal kernel illegal.
void each_launch(Candidate candidate, const Visitor& visit) {
  Config& config = candidate.config;
  if (!config.persistent) return visit(candidate);
  for (const int split_k : splits) {
    if (split_k > 1 && !candidate.stream_k) break;
    config.split_k = split_k;
    for (const Raster raster : {Raster::m, Raster::n}) {
      config.raster = raster;
      for (const int swizzle : swizzles) {
        config.swizzle = swizzle;
        visit(candidate);
      }
    }
  }
}

void each_pipeline(const Workload& workload, const DeviceDescription& device, Candidate candidate,
                   const Visitor& visit) {
  Config& config = candidate.config;
  for (const StoreMethod store : {StoreMethod::tma, StoreMethod::direct}) {
    config.store = store;
    for (const int bytes : step_bytes) {
      config.tile_k = bytes / multiplied_bytes(workload.problem);
      for (config.stages = 2;
           config.stages <= max_stages && objection(workload, candidate, device) == nullptr;
           ++config.stages) {
        each_launch(candidate, visit);
      }
    }
  }
}

}  // namespace

void each_tiling(const Workload& workload, const DeviceDescription& device, const Visitor& visit) {
  constexpr std::pair<Schedule, bool> ways[] = {{Schedule::warp_specialized, false},
                                                {Schedule::pingpong, false},
                                                {Schedule::cooperative, false},
                                                {Schedule::cooperative, true}};
  for (const auto& [schedule, stream_k] : ways) {
    Candidate candidate{{.tile_k = kernel::line_bytes / multiplied_bytes(workload.problem),
                         .stages = 2,
                         .schedule = schedule,
                         .persistent = schedule != Schedule::warp_specialized},
                        stream_k};
    Config& config = candidate.config;
    for (const bool swap_ab : {false, true}) {
      config.swap_ab = swap_ab;
      for (config.tile_m = 64; config.tile_m <= 256; config.tile_m += 64) {
        for (config.tile_n = 16; config.tile_n <= 256; config.tile_n += 16) {
          if (objection(workload, candidate, device) == nullptr) visit(candidate);
        }
      }
    }
  }
}

void each_candidate(const Workload& workload, const DeviceDescription& device,
                    const Visitor& visit) {
  each_tiling(workload, device, [&](Candidate candidate) {
    for (const auto& [rows, columns] : cluster_shapes) {
      if (!shares_evenly(candidate.config.tile_n, rows)) continue;
      candidate.config.cluster_m = rows;
      candidate.config.cluster_n = columns;
      each_pipeline(workload, device, candidate, visit);
    }
  });
}

}  // namespace tilewise::gemm::cutlass
