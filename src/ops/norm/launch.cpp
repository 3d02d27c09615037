#include "base/math.hpp"
#include "ops/norm/norm.hpp"
#include "ops/quantize/fp8.hpp"

namespace tilewise::norm {

const char* refusal(const NormProblem& problem, const DeviceDescription& device) {
  if (problem.rows < 0 || problem.rows > INT32_MAX) return "there must be 0 to 2147483647 rows";
  if (problem.width < 8 || problem.width > 16384 || problem.width % 8 != 0)
    return "the width must be a multiple of 8, up to 16384";
  return ops::small_refusal(problem.dtype, device);
}

const char* refusal(const NormProblem& problem, const NormOperands& operands) {
  const bool quantizes = operands.fp8.codes != nullptr;
  if (operands.x == nullptr || (operands.y == nullptr && !quantizes)) return "x or y is null";
  if (quantizes) {
    if (fp8::finds_tensor_scale(operands.fp8)) return "a norm can't find a whole tensor's scale";
    if (const char* reason = fp8::refusal(operands.fp8)) return reason;
  }
  if (problem.residual != (operands.residual != nullptr) ||
      problem.residual != (operands.sum != nullptr)) {
    return "residual and sum must be given exactly if the problem has a residual";
  }
  if (!problem.centred && operands.bias != nullptr) return "RMSNorm has no bias";
  const bool is_aligned =
      ops::starts_on_units(operands.x, {operands.x_stride.value_or(0)}) &&
      ops::starts_on_units(operands.residual, {operands.residual_stride.value_or(0)}) &&
      ops::starts_on_units(operands.y) && ops::starts_on_units(operands.sum) &&
      ops::starts_on_units(operands.weight) && ops::starts_on_units(operands.bias);
  return is_aligned ? nullptr : "every row must start on 16 bytes";
}

Workload stand_in(NormProblem problem, const Constraints& constraints, bool quantizes) {
  constexpr std::int64_t typical_rows = 256;
  problem.rows = constraints.batch_invariant ? typical_rows : ops::coarsened(problem.rows);
  return {problem, quantizes};
}

Launcher::Launcher(const ops::Job& job, const cuda::SharedModule& module,
                   const DeviceDescription& /*device*/)
    : config_(Config::of(job.kernel)), kernel_(module, family().binary(job.task, job.kernel)) {}

void Launcher::operator()(const NormProblem& problem, const NormOperands& operands,
                          cuda::StreamHandle stream) const {
  using kernel::u32;
  const kernel::norm::Params params{
      .x = operands.x,
      .residual = operands.residual,
      .weight = operands.weight,
      .bias = operands.bias,
      .y = operands.y,
      .sum = operands.sum,
      .x_stride = operands.x_stride.value_or(problem.width),
      .residual_stride = operands.residual_stride.value_or(problem.width),
      .rows = static_cast<u32>(problem.rows),
      .width = static_cast<u32>(problem.width),
      .eps = operands.eps,
      .weight_offset = operands.weight_offset,
      .fp8 = fp8::output_params(operands.fp8, problem.rows, problem.width)};
  const auto block_rows = static_cast<u32>(config_.block_rows);
  kernel_.launch({.grid = {ceil_div(params.rows, block_rows)},
                  .block = {static_cast<u32>(config_.row_threads), block_rows},
                  .stream = stream,
                  .dependent = true},
                 params);
}

}  // namespace tilewise::norm
