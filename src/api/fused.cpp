#include "jit/fused.hpp"

#include "base/error.hpp"

namespace tilewise {
namespace {

template <typename Workload, typename Operands>
void require_runnable(const Workload& workload, const Operands& operands, const jit::Gpu& gpu) {
  using attention::refusal;
  using norm::refusal;
  const char* reason = refusal(workload.problem, gpu.device());
  if (reason == nullptr) reason = refusal(workload.problem, operands);
  if (reason != nullptr) reject("no kernel can run {}: {}", task_of(workload).describe(), reason);
}

}  // namespace

void normalize(const NormProblem& problem, const NormOperands& operands, Stream stream,
               const Options& options) {
  if (problem.rows == 0) return;
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  require_runnable(norm::Workload{problem}, operands, gpu);
  const cuda::ScopedContext scope(gpu.context());
  const norm::Workload workload =
      norm::stand_in(problem, options.constraints, operands.fp8.codes != nullptr);
  jit::launcher_for(gpu, workload, options.compile)(problem, operands, stream);
}

void decode_attention(const AttentionProblem& problem, const AttentionOperands& operands,
                      Stream stream, const Options& options) {
  if (problem.batch == 0) return;
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  attention::Workload workload{problem};
  require_runnable(workload, operands, gpu);
  workload = attention::stand_in(problem, operands.k.data != nullptr, options.constraints);
  const std::size_t room = operands.workspace != nullptr ? operands.workspace_bytes : 0;
  if (room == 0 ||
      jit::launcher_for(gpu, workload, options.compile).workspace_bytes(problem) > room)
    workload.has_workspace = false;
  const cuda::ScopedContext scope(gpu.context());
  jit::launcher_for(gpu, workload, options.compile)(problem, operands, stream);
}

}  // namespace tilewise
