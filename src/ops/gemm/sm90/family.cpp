#include <fmt/core.h>

#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/sm90/source.hpp"
#include "ops/gemm/sm90/space.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::gemm::sm90 {
namespace {

std::vector<Rated> as_rated(const std::vector<Scored>& all) {
  std::vector<Rated> rated;
  rated.reserve(all.size());
  for (const Scored& one : all) rated.push_back({kernel_of(one.config()), one.prediction});
  return rated;
}

class NativeFamily final : public Family {
 public:
  NativeFamily()
      : Family({.operation = operation(),
                .name = "native",
                .stored_name = "tilewise native GEMM",
                .columns = config_columns,
                .telltale_column = "swap_ab",
                .takes_candidates = false,
                // The rest keeps the ranker in check far from its data.
                .learned_share = 0.8,
                .corrects_times = true,
                .costs = {TILEWISE_COSTS(TILEWISE_COST_ENTRY)}}) {}

  const char* objection(const Task& task, const Kernel& kernel,
                        const DeviceDescription& device) const override {
    return sm90::objection(workload_of(task), config_of(kernel), device);
  }

  /// The estimate's two costs stay as they are, since the other families were fitted with them.
  Prediction predict(const Task& task, const Kernel& kernel, const DeviceDescription& device,
                     CostValues costs) const override {
    const Footprint counts = footprint(workload_of(task), kernel, device);
    return sm90::predict(workload_of(task), counts.kernel, counts.estimate, device,
                         ops::costs_from(costs, device.costs));
  }

  std::vector<Rated> shortlist(const Task& task, const DeviceDescription& device,
                               Familiar /*familiar*/) const override {
    return as_rated(finalists(workload_of(task), device));
  }

  std::vector<Rated> scan(const Task& task, const DeviceDescription& device, Familiar /*familiar*/,
                          std::size_t count) const override {
    return as_rated(rank(workload_of(task), device, count));
  }

  Footprint footprint(const Workload& workload, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const KernelTraits traits = traits_of(workload, config_of(kernel), device);
    return {traits, estimate(workload, traits, device)};
  }

  /// Its features are relative to the description's rates, so a ranker serves any Hopper GPU.
  std::string doubt(const ranking::Model& model, const Task& task, const DeviceDescription& device,
                    const Kernel* /*favourite*/) const override {
    if (!suits_hopper(workload_of(task), device)) return "it ranks only the Hopper kernels";
    return model.problems.doubt(operation().profile(task, device));
  }

  std::string explain(const Task& task, const Kernel& kernel,
                      const DeviceDescription& device) const override {
    const char* reason = hopper_objection(workload_of(task), device);
    return Family::explain(task, kernel, device) +
           (reason != nullptr
                ? labelled("portable", fmt::format("the Hopper kernel can't run it: {}", reason))
                : "");
  }

  std::vector<Rated> prospects(const Task& task, const DeviceDescription& device,
                               Random& random) const override {
    // Now and then even what the selector rules out, to check that it is right to.
    const Breadth breadth = random.chance(0.25) ? Breadth::everything : Breadth::plausible;
    std::vector<Scored> all;
    for (const Config& config : all_configs(workload_of(task), device, breadth)) {
      all.push_back(score_in_best_order(workload_of(task), config, device));
    }
    return as_rated(all);
  }

  Kernel varied(const Kernel& kernel, Random& random) const override {
    Config config = config_of(kernel);
    if (random.below(4) == 0)
      std::tie(config.cluster_m, config.cluster_n) = random.pick(team_shapes);
    if (random.below(3) == 0) config.raster = static_cast<Raster>(random.below(2));
    if (random.below(3) == 0 && config.persistent) config.swizzle = 1 << random.below(6);
    if (random.below(8) == 0) config.stages = 2 + static_cast<int>(random.below(config.stages - 1));
    return kernel_of(config);
  }

  std::string binary(const Task& task, const Kernel& kernel) const override {
    return native::kernel_name(binary_of(workload_of(task), config_of(kernel)));
  }
};

}  // namespace

const Family& family() {
  static const NativeFamily instance;
  return instance;
}

}  // namespace tilewise::gemm::sm90
