#include "ops/gemm/mma/rules.hpp"
#include "ops/gemm/native/parts.hpp"

namespace tilewise::gemm::mma {
namespace {

using kernel::u32;

kernel::MmaSource source_of(const Call& call, bool is_b, int side_offset) {
  const Problem& problem = call.workload.problem;
  const kernel::Matrix& matrix = is_b ? call.params.b : call.params.a;
  const std::int64_t extent = is_b ? problem.n : problem.m;
  const auto [lines, length] =
      is_k_major(problem, is_b) ? std::pair(extent, problem.k) : std::pair(problem.k, extent);
  const std::int64_t matrices = input_batches(problem, is_b);
  const std::int64_t span =
      (matrices - 1) * matrix.batch_stride + (lines - 1) * matrix.stride + length;
  const kernel::u64 end =
      reinterpret_cast<kernel::u64>(matrix.data) + span * multiplied_bytes(problem);
  const auto cut_bytes = static_cast<u32>(end % kernel::unit_bytes);
  return {.cut_unit = end - cut_bytes,
          .cut_bytes = cut_bytes,
          .side_offset = static_cast<u32>(side_offset),
          .is_ragged = is_ragged(call.workload, is_b),
          .is_small = lines * length * multiplied_bytes(problem) <= 16 * 1024};
}

kernel::Strided strided(const kernel::Matrix& matrix, bool k_major) {
  return {matrix.data, k_major ? matrix.stride : 1, k_major ? 1 : matrix.stride,
          matrix.batch_stride};
}

}  // namespace

kernel::MmaParams mma_params(const native::LaunchPlan& plan, const Call& call) {
  const Block block(call.workload, plan.config);
  return {{plan.params_for(call), call.params.a, call.params.b},
          source_of(call, false, block.a_side_offset),
          source_of(call, true, block.b_side_offset),
          static_cast<u32>(plan.config.stages),
          static_cast<u32>(block.stage_bytes),
          static_cast<u32>(block.crew_bytes),
          !call.workload.aligned_output};
}

kernel::ScalarParams scalar_params(const native::LaunchPlan& plan, const Call& call) {
  const Problem& problem = call.workload.problem;
  const Lanes lanes(call.workload, plan.config);
  kernel::ElementOrder order = native::element_order(problem, lanes.slots, lanes.along_m);
  order.slices_adjacent = lanes.slices_adjacent;
  return {{plan.params_for(call), order},
          strided(call.params.a, is_k_major(problem, false)),
          strided(call.params.b, is_k_major(problem, true)),
          lanes.loads_units};
}

}  // namespace tilewise::gemm::mma
