#include "ops/gemm/sm90/folding.hpp"

namespace tilewise::gemm::sm90 {

bool has_norming_twin(const Workload& form, const Config& config) {
  const Problem& problem = form.problem;
  // In FP16, a row times the weight can overflow where the normalised row's product would not.
  return problem.dtype == DType::bf16 && problem.grouping == Grouping::none &&
         is_k_major(problem, false) && is_k_major(problem, true) && form.aligned_inputs() &&
         !native::is_portable(config) && config.swap_ab && config.tile_n <= most_normed_rows &&
         config.store == StoreMethod::direct &&
         !native::spec_of(with_norm(form), config).rebalances_registers();
}

std::optional<Config> norming_twin(const Workload& workload, Config pick,
                                   const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  if (!has_norming_twin(workload, pick) || problem.m > pick.tile_n || pick.cluster_n > 1 ||
      problem.batch > 1 || problem.k % (kernel::unit_bytes / 2) != 0 ||
      workload.constraints.batch_invariant) {
    return std::nullopt;
  }
  const kernel::Spec plain = native::spec_of(with_norm(workload, false), pick);
  const kernel::Spec twin = native::spec_of(with_norm(workload), pick);
  const bool shares_sm = plain.register_occupancy() == 2 &&
                         shared_layout(plain, pick, device).bytes <= device.shared_bytes_for(2);
  if (shares_sm && twin.register_occupancy() == 1) return std::nullopt;
  pick.stages = std::min(pick.stages, most_stages(twin, shares_sm ? 2 : 1, device));
  if (objection(with_norm(workload), pick, device) != nullptr) return std::nullopt;
  return pick;
}

}  // namespace tilewise::gemm::sm90
