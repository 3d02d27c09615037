// The expert layer's steps, its kernels' sort, and the public calls. Python's tests check values.

#include "jit/moe.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/buffer.hpp"
#include "cuda/compile_cache.hpp"
#include "ops/moe/layer.hpp"
#include "ops/moe/router.hpp"
#include "space/random.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::experts {
namespace {

alignas(256) char nowhere[256];

constexpr MoeProblem usual{
    .tokens = 5, .hidden = 256, .intermediate = 384, .experts = 8, .top_k = 2};

MoeProblem in_fp8(MoeProblem problem) {
  problem.gate_up.fp8_activations = problem.down.fp8_activations = true;
  return problem;
}

/// Addresses that are fit for planning, and for nothing else.
MoeOperands operands_for(const MoeProblem& problem) {
  MoeOperands operands{.x = nowhere,
                       .gate_up = {nowhere},
                       .down = {nowhere},
                       .expert_ids = nowhere,
                       .expert_weights = nowhere,
                       .out = nowhere,
                       .workspace = nowhere + 1,
                       .workspace_bytes = moe_workspace_bytes(problem)};
  if (problem.down.fp8_activations) {
    const auto* const scales = reinterpret_cast<const float*>(nowhere);
    operands.gate_up.scales = {scales, problem.intermediate / 64, problem.hidden / 128};
    operands.down.scales = {scales, problem.hidden / 128, problem.intermediate / 128};
  }
  return operands;
}

Steps plan(const MoeProblem& problem, bool first_gemm_casts = false) {
  return steps_of(problem, operands_for(problem), first_gemm_casts, {});
}

TEST(Moe, AKernelComesBetweenTheGemmsOnlyWhereTheFirstLeavesWork) {
  const Steps fused = plan(usual);
  EXPECT_EQ(fused.between.rows + fused.cast.rows, 0U);
  EXPECT_EQ(fused.first.workload.problem.epilogue.activation, Activation::swiglu);
  EXPECT_EQ(fused.first.params.d.data, fused.second.params.a.data);
  EXPECT_TRUE(fused.second.constant_groups && !fused.first.constant_groups);
  EXPECT_EQ(plan(in_fp8(usual), true).between.rows, 0U);

  MoeProblem interleaved = usual;
  interleaved.interleaved = true;
  MoeProblem transposed = usual;
  transposed.gate_up.layout = Layout::row;
  for (const MoeProblem& problem : {interleaved, transposed, in_fp8(usual)}) {
    const Steps steps = plan(problem);
    EXPECT_EQ(steps.between.from, steps.first.params.d.data);
    EXPECT_EQ(steps.between.from_stride, steps.first.params.d.stride);
    EXPECT_EQ(steps.between.to, steps.second.params.a.data);
    EXPECT_NE(steps.between.gate == kernel::moe::Gate::none,
              steps.first.workload.problem.epilogue.activation == Activation::none);
  }
}

TEST(Moe, ManyRowsAreCopiedInPlaceOfBeingGathered) {
  const MoeProblem wide{
      .tokens = 2048, .hidden = 256, .intermediate = 2048, .experts = 8, .top_k = 2};
  for (MoeProblem problem : {wide, in_fp8(wide)}) {
    const Steps steps = plan(problem);
    EXPECT_EQ(std::pair(steps.cast.rows, steps.copy.rows), std::pair(0U, 4096U));
    EXPECT_EQ(steps.copy.sources, steps.sort.tokens);
    EXPECT_EQ(steps.copy.to, steps.first.params.a.data);
    EXPECT_FALSE(steps.first.workload.problem.gathers);
    --problem.tokens;
    EXPECT_EQ(plan(problem).copy.rows, 0U);
    EXPECT_TRUE(plan(problem).first.workload.problem.gathers);
  }
}

TEST(Moe, TheWorkspaceHoldsAllPartsAndGrowsWithTheTokens) {
  MoeProblem problem = in_fp8(usual);
  problem.interleaved = true;
  std::size_t before = 0;
  for (const std::int64_t tokens : {1, 7, 512, 513, 9000}) {
    problem.tokens = tokens;
    const Steps steps = plan(problem);
    const std::int64_t pairs = 2 * tokens;
    const std::pair<const void*, std::int64_t> parts[] = {
        {steps.sort.ends, 4 * 8},          {steps.sort.tokens, 4 * pairs},
        {steps.sort.rows, 4 * pairs},      {steps.sort.chunk_counts, pairs > 1024 ? 4 * 8 * 64 : 0},
        {steps.cast.to, tokens * 256},     {steps.cast.scales, 4 * tokens * 2},
        {steps.between.to, pairs * 384},   {steps.between.scales, 4 * pairs * 3},
        {steps.between.from, pairs * 1536}};
    const auto start = reinterpret_cast<std::uintptr_t>(nowhere + 1);
    std::uintptr_t end = start;
    for (const auto& [data, bytes] : parts) {
      EXPECT_GE(reinterpret_cast<std::uintptr_t>(data), end);
      end = reinterpret_cast<std::uintptr_t>(data) + bytes;
    }
    EXPECT_LE(end - start, moe_workspace_bytes(problem));
    EXPECT_GT(moe_workspace_bytes(problem), std::exchange(before, moe_workspace_bytes(problem)));
  }
}

TEST(Moe, TheSelectorIsToldTheShareOfRowsThatStayOnThisGpu) {
  const MoeProblem problem{.tokens = 64,
                           .hidden = 7168,
                           .intermediate = 2048,
                           .experts = 32,
                           .top_k = 8,
                           .global_experts = 256};
  for (const Problem& gemm : {first_gemm(problem, false), second_gemm(problem),
                              first_gemm(in_fp8(problem), true), second_gemm(in_fp8(problem))}) {
    EXPECT_EQ(std::tuple(gemm.m, gemm.expected_m, gemm.top_k), std::tuple(512, 64, 8));
    EXPECT_GT(select(gemm, Device::named("h100")).predicted_us, 0);
  }
}

TEST(Moe, NamesWhatIsWrong) {
  const auto with = [](auto change) {
    MoeProblem problem = usual;
    MoeOperands operands = operands_for(problem);
    change(problem, operands);
    validate(problem);
    return steps_of(problem, operands, false, {});
  };
  EXPECT_REJECTED(with([](auto& p, auto&) { p.hidden = 100; }),
                  "hidden is 100; expected a multiple of 8");
  EXPECT_REJECTED(with([](auto& p, auto&) { p.experts = 1025; }), "experts is 1025");
  EXPECT_REJECTED(with([](auto& p, auto&) { p.tokens = INT64_MAX; }), "tokens is");
  EXPECT_REJECTED(with([](auto& p, auto&) { p.dtype = DType::e4m3; }), "expected bf16 or f16");
  EXPECT_REJECTED(with([](auto& p, auto&) { p.down.bias = true; }),
                  "whose B is down: the bias is null");
  EXPECT_REJECTED(with([](auto&, auto& o) { --o.workspace_bytes; }), "the workspace has");
  EXPECT_REJECTED(with([](auto&, auto& o) { o.out = nowhere + 2; }), "not a multiple of 16 bytes");
  EXPECT_REJECTED(with([](auto&, auto& o) { o.x_stride = 248; }), "x_stride is 248");
  EXPECT_REJECTED(with([](auto&, auto& o) { o.expert_ids = nullptr; }), "expert_ids is null");
  EXPECT_REJECTED(route({.experts = 10, .groups = 4}, {}), "10 experts don't make 4 equal groups");
  EXPECT_REJECTED(route({.experts = 8, .top_k = 3, .groups = 4}, {}),
                  "top_k is 3; expected 1 to 2");
  EXPECT_REJECTED(route({.tokens = 1, .experts = 8}, {}), "expert_ids is null");

  MoeProblem empty = usual;
  empty.tokens = 0;
  EXPECT_NO_THROW(moe(empty, {}));
}

TEST(Moe, ItsKernelsCompileForAmpereWithoutSpills) {
  SKIP_WITHOUT_NVRTC();
  for (const auto& [name, source] : modules().last(2))
    EXPECT_EQ(cuda::compile_cache().get(ops::small_request(name, source, 80)).resources.spill_bytes,
              0);
}

TEST(GpuMoe, TheSortIsStable) {
  SKIP_WITHOUT_GPU();
  const LayerKernels& kernels = jit::layer_kernels(jit::Gpu::current(), DType::bf16, Compile::wait);
  Random random(1);
  for (const int tokens : {1, 33, 341, 342, 5000, 40'000}) {
    for (const int experts : {1, 7, 1024}) {
      std::vector<int> ids(std::size_t{3} * tokens);
      for (int& id : ids) id = static_cast<int>(random.below(experts + 2)) - 1;
      const MoeProblem problem{tokens, 8, 8, experts, 3};
      const auto on_gpu = cuda::DeviceBuffer::copy_of(ids);
      const cuda::DeviceBuffer workspace(moe_workspace_bytes(problem));
      MoeOperands operands = operands_for(problem);
      operands.expert_ids = on_gpu.data();
      operands.workspace = workspace.data();
      const SortParams sort = steps_of(problem, operands, false, {}).sort;
      kernels.sort(sort, {}, nullptr);

      const std::vector<int> words = workspace.to_vector<int>();
      const auto on_host = [&](const int* part) { return &words[part - workspace.data<int>()]; };
      std::vector<int> pairs(ids.size());
      std::iota(pairs.begin(), pairs.end(), 0);
      std::erase_if(pairs, [&](int pair) { return ids[pair] < 0 || ids[pair] == experts; });
      std::ranges::stable_sort(pairs, {}, [&](int pair) { return ids[pair]; });
      std::vector<int> rows(ids.size(), -1);
      std::vector<int> ends(experts);
      for (int row = 0; row < std::ssize(pairs); ++row) {
        rows[pairs[row]] = row;
        ++ends[ids[pairs[row]]];
        ASSERT_EQ(on_host(sort.tokens)[row], pairs[row] / 3);
      }
      std::partial_sum(ends.begin(), ends.end(), ends.begin());
      EXPECT_TRUE(std::equal(rows.begin(), rows.end(), on_host(sort.rows))) << tokens;
      EXPECT_TRUE(std::equal(ends.begin(), ends.end(), on_host(sort.ends))) << tokens;
    }
  }
}

}  // namespace
}  // namespace tilewise::experts
