#include "ops/gemm/native/source.hpp"

namespace tilewise::gemm::native {

const Family& family_of(const Config& config) {
  return static_cast<const Family&>(is_portable(config) ? mma::family() : sm90::family());
}

std::string Family::binary(const Task& task, const Kernel& kernel) const {
  return kernel_name(binary_of(workload_of(task), config_of(kernel)));
}

const char* constraint_objection(const Workload& workload, const Config& config,
                                 const DeviceDescription& device) {
  const Constraints& constraints = workload.constraints;
  const Problem& problem = workload.problem;
  if (!keeps_block_multiples(config, constraints)) return "the tile breaks the block multiples";
  if (problem.grouping == Grouping::contiguous &&
      constraints.group_alignment % (config.swap_ab ? config.tile_n : config.tile_m) != 0) {
    return "a tile would straddle two groups";
  }
  if (sm_limit(constraints, device) == 0) return nullptr;
  const std::int64_t clusters =
      config.persistent ? 1 : TileGrid(problem, config).clusters() * row_batches(problem);
  if (clusters * config.cluster_m * config.cluster_n * config.split_k > constraints.sms) {
    return "it would occupy too many SMs";
  }
  return nullptr;
}

}  // namespace tilewise::gemm::native
