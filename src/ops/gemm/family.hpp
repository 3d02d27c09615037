#pragma once

// GEMM as an operation, and what its families share.

#include "ops/family.hpp"
#include "ops/gemm/features.hpp"

namespace tilewise::gemm {

using ops::Bounds;
using ops::CostValues;
using ops::Kernel;
using ops::labelled;
using ops::Prediction;
using ops::Rated;
using ops::soft_max;
using ops::Task;

const ops::Operation& operation();
inline Task task_of(const Workload& workload) { return {operation(), workload}; }
inline const Workload& workload_of(const Task& task) { return task.as<Workload>(); }
inline const Problem& problem_of(const Task& task) { return workload_of(task).problem; }
/// For packed operands. Validates its arguments.
std::vector<Task> tasks_of(std::span<const Problem> problems, const Constraints& constraints = {});

/// Every family's kernel is a Config, and one number for what that lacks.
inline Kernel kernel_of(const Config& config, int extra = 0) {
  const auto code = [](auto value) { return static_cast<int>(value); };
  return {code(config.swap_ab),
          config.tile_m,
          config.tile_n,
          config.tile_k,
          config.stages,
          code(config.schedule),
          config.cluster_m,
          config.cluster_n,
          config.split_k,
          code(config.store),
          code(config.persistent),
          code(config.raster),
          extra,
          config.swizzle};
}

inline Config config_of(const Kernel& kernel) {
  const auto [swap_ab, m, n, k, stages, schedule, cluster_m, cluster_n, split_k, store, persistent,
              raster, extra, swizzle] = kernel;
  return {swap_ab != 0,
          m,
          n,
          k,
          stages,
          static_cast<Schedule>(schedule),
          cluster_m,
          cluster_n,
          split_k,
          persistent != 0,
          static_cast<StoreMethod>(store),
          static_cast<Raster>(raster),
          swizzle};
}

inline int extra_of(const Kernel& kernel) { return kernel[12]; }

/// By default, a kernel is just a Config.
class Family : public ops::Family {
 public:
  using ops::Family::Family;

  std::vector<Kernel> kernels_in(const Table& table) const override;
  std::string cells(const Kernel& kernel) const override;
  std::string describe(const Kernel& kernel) const override;
  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override;

  virtual Footprint footprint(const Workload& workload, const Kernel& kernel,
                              const DeviceDescription& device) const = 0;
  ranking::Rows rows(const Task& task, std::span<const Kernel> kernels,
                     const DeviceDescription& device,
                     std::span<const std::size_t> columns) const final;
  bool is_variant(const Kernel& a, const Kernel& b) const final;
};

/// Lines on a kernel's occupancy, waves, waste and traffic.
std::string explain_counts(const KernelTraits& kernel, const Estimate& estimate);

// clang-format off
/// The native family: our Hopper kernel, weighed against the kernels of the next.
namespace sm90 { const Family& family(); }
namespace mma { const Family& family(); }
namespace cutlass { const Family& family(); }
/// Only the kinds of kernel that CUTLASS's library can have.
namespace cutlass { const Family& stock_family(); }
namespace triton { const Family& family(); }
// clang-format on

}  // namespace tilewise::gemm
