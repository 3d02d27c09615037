#include "ops/gemm/sm90/companions.hpp"

#include <gtest/gtest.h>

#include "ops/gemm/names.hpp"
#include "ops/gemm/native/parts.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/sample.hpp"

namespace tilewise::gemm::sm90 {
namespace {

Config config_for(const Workload& workload, const char* gpu = "h100") {
  const ops::Selection selection =
      ops::Selector{&family()}.select(task_of(workload), find_device(gpu), 1);
  return config_of(selection.picks.front().kernel);
}

TEST(Companions, TakeTheShapesThatTheHopperKernelIsBadAt) {
  const auto pick = [](const Problem& problem) { return config_for(Workload::packed(problem)); };
  EXPECT_EQ(pick({.m = 3, .n = 2, .k = 5, .batch = 50'000}).schedule, Schedule::scalar);
  EXPECT_EQ(pick({.m = 16, .n = 16, .k = 32, .batch = 50'000}).schedule, Schedule::portable);
  EXPECT_GE(pick({1, 1, 30'000'000}).split_k, 100);
  EXPECT_GE(pick({48, 24, 500'000, DType::f16, Layout::col, Layout::row}).split_k, 60);
  EXPECT_FALSE(is_companion(pick({3000, 5120, 5120})));
}

// A ranker knows no groups or residuals, so the two analytical models decide these between them.
TEST(Companions, LeaveLargeLayersToTheHopperKernel) {
  const Problem forms[] = {
      {.epilogue = {.residual = true}},
      {.b_layout = Layout::row, .out_dtype = DType::f32},
      {.dtype = DType::tf32},
      {.dtype = DType::e4m3, .scaling = Scaling::block, .grouping = Grouping::masked},
      {.grouping = Grouping::contiguous}};
  for (const Problem& form : forms) {
    for (const Workload& workload : broad_sample({form}, 60, 3)) {
      const Problem& problem = workload.problem;
      if (std::min({rows_per_group(problem), 0.25 * problem.n, 0.25 * problem.k}) < 256) continue;
      EXPECT_FALSE(native::is_portable(config_for(workload))) << describe(problem);
    }
  }
}

TEST(Companions, KeepToTheWorkspaceAndTheConstraints) {
  Random random(8);
  for (int i = 0; i < 400; ++i) {
    Workload workload = Workload::packed(draw_any_problem(random, 1e10, 1e14));
    workload.has_workspace = i % 4 != 0;
    workload.constraints = {.sms = i % 5 == 0 ? 20 : 0, .batch_invariant = i % 7 == 0};
    const char* gpu = i % 3 == 0 ? "l40s" : "h100";
    const Config config = config_for(workload, gpu);
    SCOPED_TRACE(describe(workload.problem) + " by " + describe(config));
    EXPECT_EQ(native::objection(workload, config, find_device(gpu)), nullptr);
    EXPECT_LE(native::workspace_bytes(workload.problem, config),
              workload.has_workspace ? most_workspace_bytes : 0);
    if (!workload.constraints.batch_invariant) continue;
    EXPECT_EQ(config.split_k, 1);
    EXPECT_EQ(native::is_portable(config), i % 3 == 0);
    EXPECT_NE(config.schedule, Schedule::scalar);
  }
}

}  // namespace
}  // namespace tilewise::gemm::sm90
