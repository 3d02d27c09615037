// The portable kernel, kernels/gemm/portable.cuh, which runs on any GPU that has mma.sync.

#include <cmath>

#include "ops/gemm/sm90/model.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::mma {
namespace {

Config square(const Problem& problem, int side) {
  return {.tile_m = side,
          .tile_n = side,
          .tile_k = problem.dtype == DType::tf32 ? 16 : 32,
          .stages = 2,
          .schedule = Schedule::portable,
          .store = StoreMethod::direct};
}

/// It is bound by issuing its loads, an element a thread, or else by their latency. Its constants
/// are counted from its code, not fitted: there are only two tiles to choose between.
Prediction predict(const KernelTraits& kernel, const Estimate& estimate,
                   const DeviceDescription& device) {
  constexpr double cycles_per_warp_element = 4;
  const Config& config = kernel.config;
  const double cycle = 1e-3 / device.rates.clock_ghz;
  const double tiles_per_sm = std::ceil(estimate.clusters / estimate.spread_clusters);
  const double step =
      (config.tile_m + config.tile_n) * config.tile_k / 32.0 * cycles_per_warp_element * cycle;
  Prediction prediction{.start = device.rates.launch_us + 2e-3 * device.rates.dram_latency_ns};
  Bounds& bounds = prediction.bounds;
  bounds.feed = tiles_per_sm * estimate.steps * step;
  bounds.latency = std::ceil(tiles_per_sm / kernel.register_occupancy) * estimate.steps *
                   (step + 1e-3 * device.rates.dram_latency_ns);
  bounds.dram =
      (estimate.dram_read_bytes + estimate.written_bytes) * 1e-3 / device.rates.dram_gb_per_s;
  prediction.main_loop = std::max({bounds.feed, bounds.latency, bounds.dram});
  return prediction;
}

class MmaFamily final : public native::Family {
 public:
  /// In tables and stores, its kernels are among the native family's.
  MmaFamily()
      : native::Family({.operation = operation(),
                        .name = "mma",
                        .stored_name = sm90::family().facts.stored_name,
                        .columns = config_columns,
                        .takes_candidates = false}) {}

  const char* refusal(const Task& task, const DeviceDescription& device) const override {
    const Problem& problem = problem_of(task);
    if (device.compute_capability < 80) return "it needs a GPU of compute capability 8.0 or later";
    if (is_empty(problem)) return "the problem is empty";
    // With k = 0 nothing is read.
    return is_fp8(problem.dtype) && problem.k != 0
               ? "the portable kernel has no FP8, and the others need Hopper"
               : nullptr;
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    if (const char* reason = refusal(task, device)) return reason;
    const Config config = config_of(kernel);
    Config offered = square(problem_of(task), config.tile_m == 64 ? 64 : 128);
    offered.persistent = config.persistent;
    offered.raster = config.raster;
    offered.swizzle = std::max(config.swizzle, 1);
    if (config != offered)
      return "the portable kernel has tiles of 64x64 and 128x128, and no other choices";
    return native::constraint_objection(workload_of(task), config, device);
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    constexpr int padded_line_bytes = 80;
    const Config config = config_of(kernel);
    const kernel::Spec spec = spec_of(workload, config);
    const KernelTraits traits{
        .config = config,
        .threads = spec.consumers * kernel::warpgroup_size,
        .consumers = spec.consumers,
        .shared_bytes = 2 * (config.tile_m + config.tile_n) * padded_line_bytes,
        .register_occupancy = spec.portable_occupancy()};
    return {traits, estimate(workload, traits, device)};
  }

  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues /*costs*/) const override {
    const Footprint counts = footprint(workload_of(task), kernel, device);
    return mma::predict(counts.kernel, counts.estimate, device);
  }

  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar /*familiar*/) const override {
    return rank(workload_of(task), device);
  }

  kernel::Spec spec_of(const Workload& workload, const Config& config) const override {
    kernel::Spec spec = native::spec_of(workload, config);
    if (is_fp8(spec.input)) spec.input = DType::bf16;
    spec.scaling = Scaling::none;
    spec.left_realigned = spec.right_realigned = spec.promote = false;
    spec.consumers = config.tile_m / 64;
    spec.persistent = true;
    return spec;
  }

  Code code_of(const kernel::Spec& /*spec*/) const override {
    return {.header = "portable",
            .params = "PortableParams",
            .launch_bounds = "threads, spec.portable_occupancy()",
            .variant = "portable",
            .is_always_persistent = true};
  }

  void complete(native::LaunchPlan& plan, const Workload& /*workload*/,
                const DeviceDescription& /*device*/) const override {
    plan.launch.block = {
        static_cast<unsigned>(plan.binary.spec.consumers * kernel::warpgroup_size)};
  }

  void launch(const cuda::Kernel& kernel, const cuda::Launch& launch,
              const native::LaunchPlan& plan, const Call& call) const override {
    kernel::PortableParams params = call.params;
    params.order = plan.order;
    kernel.launch(launch, params);
  }
};

}  // namespace

std::vector<Config> configs(const Workload& workload, const DeviceDescription& device) {
  std::vector<Config> legal;
  for (const int side : {64, 128}) {
    Config config = square(workload.problem, side);
    config.persistent = sm_limit(workload.constraints, device) != 0;
    if (native::objection(workload, config, device) == nullptr) legal.push_back(config);
  }
  return legal;
}

std::vector<Rated> rank(const Workload& workload, const DeviceDescription& device) {
  std::vector<Rated> all;
  for (const Config& config : configs(workload, device)) {
    Footprint counts = family().footprint(workload, kernel_of(config), device);
    sm90::choose_order(workload, device, counts.kernel.config, counts.estimate);
    all.push_back(
        {kernel_of(counts.kernel.config), predict(counts.kernel, counts.estimate, device)});
  }
  keep_fastest(all, all.size());
  return all;
}

const Family& family() {
  static const MmaFamily instance;
  return instance;
}

}  // namespace tilewise::gemm::mma
