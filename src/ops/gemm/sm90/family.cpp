#include <fmt/core.h>

#include "ops/gemm/mma/model.hpp"
#include "ops/gemm/native/parts.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/sm90/space.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// The kernels that this family leaves to another.
bool is_portable(const Kernel& kernel) { return native::is_portable(config_of(kernel)); }

/// The Hopper kernel's, and then its companions'.
std::vector<ops::Cost> all_costs() {
  std::vector<ops::Cost> costs{TILEWISE_COSTS(TILEWISE_COST_ENTRY)};
  std::ranges::copy(mma::fitted_costs(), std::back_inserter(costs));
  return costs;
}

class NativeFamily final : public native::Family {
 public:
  NativeFamily()
      : native::Family({.operation = operation(),
                        .name = "native",
                        .stored_name = "tilewise native GEMM",
                        .columns = config_columns,
                        .telltale_column = "swap_ab",
                        .takes_candidates = false,
                        // The rest keeps the ranker in check far from its data.
                        .learned_share = 0.8,
                        .corrects_times = true,
                        .specialties = {"layers", "chains"},
                        .costs = all_costs()}) {}

  const char* refusal(const Task& task, const DeviceDescription& device) const override {
    const Workload& workload = workload_of(task);
    if (suits_hopper(workload, device) && !is_empty(workload.problem)) return nullptr;
    return mma::family().refusal(task, device);
  }

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    if (is_portable(kernel)) return mma::family().objection(task, kernel, device);
    return sm90::objection(workload_of(task), config_of(kernel), device);
  }

  /// The estimate's two costs stay as they are, since the other families were fitted with them.
  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues costs) const override {
    if (const Config config = config_of(kernel); is_companion(config)) {
      return predict_companion(workload_of(task), config, device,
                               costs.empty() ? costs : costs.subspan(cost_fields().size()));
    }
    const Footprint counts = footprint(workload_of(task), kernel, device);
    return sm90::predict(workload_of(task), counts.kernel, counts.estimate, device,
                         ops::costs_from(costs, device.costs));
  }

  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar /*familiar*/) const override {
    constexpr std::size_t finalists = 12;
    return rank(workload_of(task), device, finalists);
  }

  std::vector<Rated> scan(const Task& task, const DeviceDescription& device, Familiar /*familiar*/,
                          std::size_t count) const override {
    std::vector<Rated> all = rank(workload_of(task), device, count);
    keep_fastest(all, count);
    return all;
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    if (is_portable(kernel)) return mma::family().footprint(workload, kernel, device);
    const auto [batch, whole] = native::as_batch(workload, config_of(kernel));
    const KernelTraits traits = traits_of(batch, whole, device);
    return native::with_parts({traits, estimate(batch, traits, device)}, config_of(kernel));
  }

  std::string_view specialty(const Task& task) const override {
    if (workload_of(task).is_chained) return "chains";
    const Problem& problem = problem_of(task);
    if (has_block_scales(problem) && problem.grouping == Grouping::none) return "layers";
    // It has timed an FP32 result for no other kind, and how that is stored decides the best tile.
    if (output_type(problem) == DType::f32) return "";
    return is_packed(problem) || has_open_groups(problem) ? "layers" : "";
  }

  bool is_kind_apart(const Kernel& kernel) const override {
    return is_companion(config_of(kernel));
  }

  /// Its features are relative to the description's rates, so a ranker serves any Hopper GPU.
  std::string doubt(const ranking::Model& model, const Task& task, const DeviceDescription& device,
                    const Kernel* /*favourite*/) const override {
    if (!suits_hopper(workload_of(task), device)) return "it ranks only the Hopper kernels";
    return model.problems.doubt(operation().profile(task, device));
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const char* reason = sm90::refusal(workload_of(task), device);
    return gemm::Family::explain(task, kernel, device) +
           (reason != nullptr
                ? labelled("portable", fmt::format("the Hopper kernel can't run it: {}", reason))
                : "");
  }

  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const override {
    // Now and then even what the selector rules out, to check that it is right to.
    const Breadth breadth = random.chance(0.25) ? Breadth::everything : Breadth::plausible;
    std::vector<Rated> all;
    for (const Config& config : all_configs(workload_of(task), device, breadth)) {
      all.push_back(sm90::rate(workload_of(task), config, device, /*reorders=*/true));
    }
    rate_companions(workload_of(task), device, companions(workload_of(task)), all);
    return all;
  }

  Kernel varied(const Kernel& kernel, Random& random) const override {
    Config config = config_of(kernel);
    if (is_companion(config)) return kernel;
    if (random.below(4) == 0)
      std::tie(config.cluster_m, config.cluster_n) = random.pick(team_shapes);
    if (random.below(3) == 0) config.raster = static_cast<Raster>(random.below(2));
    if (random.below(3) == 0 && config.persistent) config.swizzle = 1 << random.below(6);
    if (random.below(8) == 0) config.stages = 2 + static_cast<int>(random.below(config.stages - 1));
    return kernel_of(config);
  }

  kernel::Spec spec_of(const Workload& workload, const Config& config) const override {
    return native::spec_of(workload, config);
  }

  Code code_of(const kernel::Spec& spec) const override {
    return {.folder = "hopper",
            .header = "kernel",
            .params = "HopperParams",
            .launch_bounds = "spec.threads(), spec.register_occupancy()",
            .variant = spec.pingpong ? "pingpong" : fmt::format("c{}", spec.consumers),
            .has_dynamic_shared_memory = true,
            .adds_parts = spec.parted,
            .architecture = "sm_90a"};
  }

  void complete(native::LaunchPlan& plan, const Workload& workload,
                const DeviceDescription& device) const override {
    auto& [config, binary, order, splits, parts, launch, layout] = plan;
    const auto team = static_cast<unsigned>(config.cluster_m * config.cluster_n);
    layout = shared_layout(binary.spec, config, device);
    launch.cluster = {team, 1, static_cast<unsigned>(binary.spec.split_k)};
    launch.block = {static_cast<unsigned>(binary.spec.threads())};
    launch.shared_bytes = layout.bytes;
    if (config.persistent) {
      const int teams = persistent_teams(config, workload.constraints, device);
      launch.grid = {std::min<unsigned>(order.total, teams) * team};
    } else if (workload.problem.grouping == Grouping::unpadded) {
      launch.grid = {order.total * team, 1, static_cast<unsigned>(config.split_k)};
    } else {
      launch.grid = {(order.along_rows ? order.rows : order.columns) * team,
                     order.along_rows ? order.columns : order.rows,
                     static_cast<unsigned>(row_batches(workload.problem) * config.split_k)};
    }
  }

  void launch(const cuda::Kernel& kernel, const cuda::Launch& launch,
              const native::LaunchPlan& plan, const Call& call) const override {
    kernel.launch(launch, hopper_params(plan, call));
  }
};

}  // namespace

const Family& family() {
  static const NativeFamily instance;
  return instance;
}

}  // namespace tilewise::gemm::sm90
