#include "ops/gemm/fixture.hpp"

#include "base/log.hpp"
#include "ops/gemm/family.hpp"
#include "ops/gemm/hand_over.hpp"

namespace tilewise::gemm {

void Fixture::lay_out(const ops::Task& task, const Options& options) {
  const Problem& problem = problem_of(task);
  const Constraints& constraints = workload_of(task).constraints;
  const std::vector<Operands> sets =
      testbed_.lay_out(problem, options.sets, {.group_alignment = constraints.group_alignment});
  checked_ = sets.front();
  checked_.alpha = alpha;
  calls_.clear();
  for (Operands operands : sets) {
    operands.alpha = alpha;
    operands.constant_b = options.constant_weights;
    if (options.has_peers && !is_ours_alone(problem)) {
      // cuBLASLt binds these to its plan, so neither side gets fresh ones.
      operands.bias = checked_.bias;
      operands.a_scales = checked_.a_scales;
      operands.b_scales = checked_.b_scales;
    }
    calls_.push_back(make_call(problem, operands, constraints));
  }
}

std::string Fixture::check(const ops::Launch& launch, cuda::StreamHandle stream,
                           double budget) const {
  return testbed_.check(
                     workload().problem, checked_, stream, [&] { launch(stream, 0); }, budget)
      .fault;
}

std::vector<ops::Launch> Fixture::peers() const try {
  const std::optional<cuda::lt::Problem> problem = cublaslt_problem(calls_.front());
  if (!problem) return {};
  const auto matmul = std::make_shared<const cuda::lt::Matmul>(*problem);
  std::vector<ops::Launch> picks;
  for (std::size_t pick = 0; pick < matmul->picks(); ++pick) {
    picks.push_back(launch_with([=](const Call& call, cuda::StreamHandle stream) {
      matmul->run(pick, cublaslt_operands(call), stream);
    }));
  }
  return picks;
} catch (const Error& error) {
  debug("{}", error.what());
  return {};
}

}  // namespace tilewise::gemm
