#pragma once

// What our own families share. NVRTC compiles their kernels from a Spec, and `matmul` runs them.

#include "cuda/kernel.hpp"
#include "ops/gemm/call.hpp"
#include "ops/gemm/family.hpp"

namespace tilewise::gemm::native {

constexpr int max_cluster_size = 8;

/// What one launch can take.
constexpr std::int64_t most_tiles = max_extent / max_cluster_size;

/// Whether it is of the second family, which runs on any GPU.
inline bool is_portable(const Config& config) {
  return config.schedule == Schedule::portable || config.schedule == Schedule::scalar;
}

/// The splits of k whose sums meet in the workspace, and not within a cluster.
inline int parts_of(const Config& config) {
  return is_portable(config) || config.split_k > max_cluster_size ? config.split_k : 1;
}

class Family;

/// One compiled kernel. Sizes, stages, cluster shape and tile order are run-time values, so many
/// configurations share it.
struct Binary {
  kernel::Spec spec;
  const Family* family;

  bool operator==(const Binary&) const = default;
};

/// In bytes, of the shared memory that is sized at launch.
struct SharedLayout {
  int side_offset = 0;
  int scratch_offset = 0;
  int staging_buffers = 0;
  int bytes = 0;
};

/// All of a launch that doesn't depend on the operands.
struct LaunchPlan {
  Config config;
  Binary binary;
  kernel::TileOrder order;
  kernel::Splits splits;
  kernel::Parts parts;
  cuda::Launch launch;
  SharedLayout layout;

  kernel::Params params_for(const Call& call) const {
    kernel::Params params = static_cast<const kernel::Params&>(call.params);
    params.alpha = std::ldexp(params.alpha, binary.spec.packed_layout().shrinking());
    params.order = order;
    params.splits = splits;
    params.parts = parts;
    params.parts.sums = static_cast<float*>(call.workspace);
    return params;
  }
};

class Family : public gemm::Family {
 public:
  /// What a binary's source and name are made of.
  struct Code {
    /// The family's own, in kernels/gemm/.
    std::string_view folder;
    /// In that. It defines `gemm`, which takes `params`.
    std::string_view header;
    std::string_view params;
    std::string_view launch_bounds;
    /// Its part of the kernel's name.
    std::string variant;
    /// Whether persistence, and which operands are unaligned, are run-time values, and so no part
    /// of the name.
    bool is_general = false;
    bool has_dynamic_shared_memory = false;
    bool adds_parts = false;
    /// Empty for that of the GPU.
    std::string_view architecture;
  };

  using gemm::Family::Family;

  virtual kernel::Spec spec_of(const Workload& workload, const Config& config) const = 0;
  virtual Code code_of(const kernel::Spec& spec) const = 0;
  /// Adds the launch's grid, block and shared memory to a plan.
  virtual void complete(LaunchPlan& plan, const Workload& workload,
                        const DeviceDescription& device) const = 0;
  virtual void launch(const cuda::Kernel& kernel, const cuda::Launch& launch,
                      const LaunchPlan& plan, const Call& call) const = 0;

  std::string binary(const Task& task, const Kernel& kernel) const final;
};

/// Whose kernel a configuration is.
const Family& family_of(const Config& config);

/// It need not be legal.
inline Binary binary_of(const Workload& workload, const Config& config) {
  return {family_of(config).spec_of(workload, config), &family_of(config)};
}

/// Why the configuration can't run the workload, or null if it can.
inline const char* objection(const Workload& workload, const Config& config,
                             const DeviceDescription& device) {
  return family_of(config).objection(task_of(workload), kernel_of(config), device);
}

/// The part of that which is about the workload's constraints.
const char* constraint_objection(const Workload& workload, const Config& config,
                                 const DeviceDescription& device);

/// Whether the launch does without overlapping the kernel before it. On an idle GPU, consecutive
/// blocks become neighbours and have their loads merged, which a long kernel gains more from.
inline bool starts_on_idle_gpu(const Problem& problem, const Config& config) {
  // About 65 µs of 16-bit multiplications.
  constexpr double long_work = 8e10;
  return config.cluster_m * config.cluster_n * config.split_k == 1 &&
         operations(problem) * multiplied_bytes(problem) > long_work;
}

/// As the configuration has it, for a family to adjust.
inline kernel::Spec spec_of(const Workload& workload, const Config& config) {
  const Problem& problem = workload.problem;
  const bool has_third = config.schedule == Schedule::cooperative && config.tile_m == 192;
  const bool parted = parts_of(config) > 1;
  return {.input = problem.dtype,
          .output = output_type(problem),
          .left_k_major = is_k_major(problem, config.swap_ab),
          .right_k_major = is_k_major(problem, !config.swap_ab),
          .left_realigned = !(config.swap_ab ? workload.aligned_b : workload.aligned_a),
          .right_realigned = !(config.swap_ab ? workload.aligned_a : workload.aligned_b),
          .swap_ab = config.swap_ab,
          .tile_rows = config.tile_m,
          .tile_columns = config.tile_n,
          .tile_k = config.tile_k,
          .consumers = config.schedule == Schedule::warp_specialized ? 1
                       : has_third                                   ? 3
                                                                     : 2,
          .pingpong = config.schedule == Schedule::pingpong,
          .persistent = config.persistent,
          .split_k = parted ? 1 : config.split_k,
          .parted = parted,
          .staged_store = config.store == StoreMethod::tma,
          .aligned_output = workload.aligned_output,
          .promote = is_fp8(problem.dtype) && !problem.fast_accumulation,
          .scaling = problem.scaling,
          .bias = problem.epilogue.bias,
          .activation = problem.epilogue.activation,
          .adds_c = problem.epilogue.residual,
          .quantizes = problem.epilogue.quantize,
          .grouping = problem.grouping,
          .gathers = problem.gathers,
          .weights = problem.weights,
          .scale_blocks = problem.scale_blocks,
          .folds_norm = workload.folds_norm};
}

}  // namespace tilewise::gemm::native
