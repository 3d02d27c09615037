#include "jit/moe.hpp"

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "jit/routes.hpp"
#include "ops/moe/layer.hpp"
#include "ops/moe/router.hpp"

namespace tilewise {
namespace {

/// Whether the first GEMM's epilogue is a choice for the cast. It would give other tiles to
/// different batches.
bool may_fuse_cast(const MoeProblem& problem, const jit::Gpu& gpu, const Constraints& constraints) {
  return experts::first_gemm_can_cast(problem) && gemm::sm90::runs_on(gpu.device()) &&
         !constraints.batch_invariant && constraints.block_multiple_m == 1 &&
         constraints.block_multiple_n == 1;
}

/// That epilogue needs a wide tile, which wastes most of its rows if each expert has few.
bool is_fused_cast_faster(const MoeProblem& problem, const jit::Gpu& gpu,
                          const Constraints& constraints) {
  constexpr double launch_us = 1.5;
  const auto predicted_us = [&](bool casts) {
    return select(experts::first_gemm(problem, casts), gpu.handle(), constraints).predicted_us;
  };
  const Problem reader = experts::second_gemm(problem);
  const auto rows = static_cast<double>(reader.expected_m != 0 ? reader.expected_m : reader.m);
  const double moved_bytes = 3 * rows * static_cast<double>(reader.k);
  return predicted_us(true) <
         predicted_us(false) + launch_us + moved_bytes / (1e3 * gpu.device().rates.dram_gb_per_s);
}

void require_capable(const MoeProblem& problem, const DeviceDescription& device) {
  if ((problem.gate_up.fp8_activations || problem.down.fp8_activations) &&
      device.compute_capability < 89) {
    reject("FP8 activations need a GPU from sm_89 on, not {}", device.product);
  }
}

experts::Steps fastest_steps(const MoeProblem& problem, const MoeOperands& operands,
                             const jit::Gpu& gpu, const Constraints& constraints) {
  if (may_fuse_cast(problem, gpu, constraints) && is_fused_cast_faster(problem, gpu, constraints)) {
    const experts::Steps fused = experts::steps_of(problem, operands, true, constraints);
    if (fused.first.workload.aligned_inputs() && fused.first.workload.aligned_output) return fused;
  }
  return experts::steps_of(problem, operands, false, constraints);
}

}  // namespace

std::size_t moe_workspace_bytes(const MoeProblem& problem) {
  experts::validate(problem);
  return experts::workspace_bytes(problem);
}

void moe(const MoeProblem& problem, const MoeOperands& operands, Stream stream,
         const Options& options) {
  experts::validate(problem);
  if (problem.tokens == 0) return;
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  require_capable(problem, gpu.device());
  const experts::Steps steps = fastest_steps(problem, operands, gpu, options.constraints);

  // Whatever can fail or compile comes before the first launch.
  const experts::LayerKernels& kernels = jit::layer_kernels(gpu, problem.dtype, options.compile);
  const jit::Request first{&gpu, steps.first.workload, options.compile};
  const jit::Request second{&gpu, steps.second.workload, options.compile};
  const jit::Route first_route = route_for(first);
  const jit::Route second_route = route_for(second);

  const cuda::ScopedContext scope(gpu.context());
  kernels.sort(steps.sort, steps.cast, stream);
  if (steps.copy.rows != 0) kernels.prepare_rows(steps.copy, stream);
  follow(first_route, first, steps.first, stream);
  if (steps.between.rows != 0) kernels.prepare_rows(steps.between, stream);
  follow(second_route, second, steps.second, stream);
  kernels.sum(steps.sum, problem.tokens, stream);
}

void warm_up_moe(const MoeProblem& problem, const Options& options) {
  experts::validate(problem);
  if (problem.tokens == 0) return;
  jit::Gpu& gpu = jit::Gpu::current();
  require_capable(problem, gpu.device());
  std::vector<std::function<void()>> jobs{
      [&] { jit::layer_kernels(gpu, problem.dtype, options.compile); },
      [&] { jit::router_kernels(gpu, options.compile); }};
  const auto add = [&](const Problem& gemm) {
    const jit::Request request{&gpu, gemm::Workload::packed(gemm, options.constraints),
                               options.compile};
    jobs.emplace_back([request] { warm_up(request, &Problem::m, request.workload.problem.m); });
  };
  const auto add_first = [&](Problem gemm) {
    add(gemm);
    // With fewer tokens, it gathers.
    if (!std::exchange(gemm.gathers, true)) add(gemm);
  };
  add_first(experts::first_gemm(problem, false));
  add(experts::second_gemm(problem));
  if (may_fuse_cast(problem, gpu, options.constraints))
    add_first(experts::first_gemm(problem, true));
  parallel_for(jobs.size(), [&](std::size_t i) { jobs[i](); });
}

void route(const RouterProblem& problem, const RouterOperands& operands, Stream stream,
           const Options& options) {
  experts::validate(problem);
  if (problem.tokens == 0) return;
  const kernel::moe::RouterParams params = experts::params_of(problem, operands);
  jit::Gpu& gpu = jit::Gpu::of(cuda::context_of(stream));
  const cuda::ScopedContext scope(gpu.context());
  jit::router_kernels(gpu, options.compile).route(params, stream);
}

}  // namespace tilewise
