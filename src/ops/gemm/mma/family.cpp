#include "ops/gemm/mma/model.hpp"
#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::mma {
namespace {

class MmaFamily final : public native::Family {
 public:
  /// In tables and stores, its kernels are among the native family's.
  MmaFamily()
      : native::Family({.operation = operation(),
                        .name = "mma",
                        .stored_name = sm90::family().facts.stored_name,
                        .columns = config_columns,
                        .takes_candidates = false,
                        .costs = fitted_costs()}) {}

  const char* refusal(const Task& task, const DeviceDescription& device) const override {
    return mma::refusal(workload_of(task), device);
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    return mma::objection(workload_of(task), config_of(kernel), device);
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    return footprint_of(workload, config_of(kernel), device);
  }

  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues costs) const override {
    return mma::predict(workload_of(task), config_of(kernel), device, costs);
  }

  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar /*familiar*/) const override {
    std::vector<Rated> all;
    for (const Config& config : configs(workload_of(task), device)) {
      all.push_back(rate(task, kernel_of(config), device));
    }
    return all;
  }

  kernel::Spec spec_of(const Workload& workload, const Config& config) const override {
    return mma::spec_of(workload, config);
  }

  Code code_of(const kernel::Spec& spec) const override {
    const bool scalar = spec.tile_rows == 1;
    return {.folder = "mma",
            .header = scalar ? "scalar" : "kernel",
            .params = scalar ? "ScalarParams" : "MmaParams",
            .launch_bounds = scalar ? "element_threads, scalar_occupancy"
                                    : "shape.threads(), shape.register_occupancy()",
            .variant = scalar ? "scalar" : "portable",
            .is_general = true,
            .has_dynamic_shared_memory = !scalar,
            .adds_parts = spec.grouping == Grouping::none};
  }

  void complete(native::LaunchPlan& plan, const Workload& workload,
                const DeviceDescription& device) const override {
    const Config& config = plan.config;
    const Footprint counts = footprint_of(workload, config, device);
    std::int64_t blocks = block_count(workload, config);
    if (config.persistent) {
      blocks =
          std::clamp<std::int64_t>(counts.estimate.resident_clusters / config.split_k, 1, blocks);
    }
    plan.launch.grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(config.split_k)};
    plan.launch.block = {static_cast<unsigned>(counts.kernel.threads)};
    plan.launch.shared_bytes = counts.kernel.shared_bytes;
  }

  void launch(const cuda::Kernel& kernel, const cuda::Launch& launch,
              const native::LaunchPlan& plan, const Call& call) const override {
    if (is_scalar(plan.config)) return kernel.launch(launch, scalar_params(plan, call));
    kernel.launch(launch, mma_params(plan, call));
  }
};

}  // namespace

const Family& family() {
  static const MmaFamily instance;
  return instance;
}

}  // namespace tilewise::gemm::mma
