#include "ops/moe/router.hpp"

#include <bit>

#include "base/error.hpp"
#include "gemm/spec.cuh"
#include "ops/moe/checks.hpp"

namespace tilewise::experts {

void validate(const RouterProblem& problem) {
  constexpr std::int64_t lanes = kernel::warp_size;
  require_within("tokens", problem.tokens, 0, INT32_MAX);
  require_within("experts", problem.experts, 1, kernel::moe::most_experts);
  require_within("groups", problem.groups, 1, lanes);
  if (problem.experts % problem.groups != 0)
    reject("{} experts don't make {} equal groups", problem.experts, problem.groups);
  const std::int64_t size = problem.experts / problem.groups;
  require_within("top_groups", problem.top_groups, 1, problem.groups);
  if (problem.top_groups < problem.groups)
    require_within("group_leaders", problem.group_leaders, 1, std::min<std::int64_t>(size, 2));
  require_within("top_k", problem.top_k, 1, std::min(problem.top_groups * size, lanes));
}

kernel::moe::RouterParams params_of(const RouterProblem& problem, const RouterOperands& operands) {
  using kernel::u32;
  require_address("expert_ids", operands.expert_ids, operands.ids_are_64_bit ? 8 : 4);
  checked_floats("expert_weights", operands.expert_weights, operands.weights_type);
  const auto groups = static_cast<u32>(problem.groups);
  return {
      .logits = checked_floats("logits", operands.logits, operands.logits_type),
      .logits_stride = checked_stride("logits_stride", operands.logits_stride, problem.experts),
      .bias = operands.bias == nullptr ? kernel::moe::Floats{nullptr, DType::f32}
                                       : checked_floats("bias", operands.bias, operands.bias_type),
      .ids = operands.expert_ids,
      .ids_are_64_bit = operands.ids_are_64_bit,
      .weights = operands.expert_weights,
      .weights_type = operands.weights_type,
      .tokens = static_cast<u32>(problem.tokens),
      .experts = static_cast<u32>(problem.experts),
      .top_k = static_cast<u32>(problem.top_k),
      .is_softmax = problem.scoring == Scoring::softmax,
      .renormalizes = problem.renormalize,
      .scale = problem.scale,
      .groups = groups,
      .top_groups = static_cast<u32>(problem.top_groups),
      .has_two_leaders = problem.group_leaders == 2,
      .group_size = kernel::Divisor::of(static_cast<u32>(problem.experts) / groups),
      .team_bits = static_cast<u32>(std::countr_zero(kernel::warp_size / std::bit_ceil(groups)))};
}

}  // namespace tilewise::experts
