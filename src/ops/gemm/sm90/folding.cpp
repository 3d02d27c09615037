#include "ops/gemm/sm90/folding.hpp"

namespace tilewise::gemm::sm90 {

bool has_norming_twin(const Workload& form, const Config& config) {
  const Problem& problem = form.problem;
  const bool epilogue_suits = problem.epilogue.activation == Activation::none ||
                              (activation_of(problem).gated && !problem.epilogue.residual);
  // In FP16, a row times the weight can overflow where the normalised row's product would not.
  if (problem.dtype != DType::bf16 || output_type(problem) != DType::bf16 ||
      problem.grouping != Grouping::none || !is_k_major(problem, false) ||
      !is_k_major(problem, true) || !form.aligned_inputs() || !form.aligned_output ||
      !epilogue_suits || native::is_portable(config)) {
    return false;
  }
  const kernel::Spec plain = native::spec_of(with_norm(form, false), config);
  const kernel::Spec twin = native::spec_of(with_norm(form), config);
  // Larger tiles are seldom picked for so few rows.
  return twin.m_extent() <= 64 && twin.accumulators() <= 32 && !twin.staged_store && !twin.parted &&
         !twin.rebalances_registers() && twin.register_occupancy() == plain.register_occupancy();
}

bool twin_can_run(const Workload& workload, const Config& pick, const DeviceDescription& device) {
  const Problem& problem = workload.problem;
  const std::int64_t width = problem.epilogue.residual ? problem.n : problem.k;
  // With packed weights the consumers have no time to spare, and more rows gain nothing.
  const int most_rows = kernel::most_folded_rows / (is_packed(problem) ? 2 : 1);
  return has_norming_twin(workload, pick) && problem.m <= most_rows && problem.batch == 1 &&
         width % (4 * kernel::FoldedNorm::run) == 0 && width <= 1 << 20 &&
         !workload.constraints.batch_invariant &&
         objection(with_norm(workload), pick, device) == nullptr;
}

}  // namespace tilewise::gemm::sm90
