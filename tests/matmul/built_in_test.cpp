// Every kernel of the built-in kits, on one problem of its form.

#include "matmul/harness.hpp"
#include "ops/gemm/sm90/kit.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::test {
namespace {

Problem problem_for(const gemm::sm90::Kit& kit) {
  const gemm::Workload& form = kit.form;
  Problem problem = form.problem;
  problem.m = form.is_chained ? 29 : form.aligned_a == form.aligned_b ? 520 : 1;
  problem.n = gemm::activation_of(problem).gated ? 768 : form.aligned_output ? 776 : 777;
  problem.k = form.aligned_b ? 4224 : 4227;
  if (problem.grouping != Grouping::none) problem.batch = 3;
  return problem;
}

gemm::Workload like(const gemm::sm90::Kit& kit, const gemm::Workload& workload) {
  return kit.form.is_chained ? gemm::chained(workload) : workload;
}

TEST(BuiltInKernels, EachTakesTheProblemThatItIsTestedOn) {
  const DeviceDescription device = find_device("h100");
  for (const gemm::sm90::Kit& kit : gemm::sm90::built_in_kits()) {
    const gemm::Workload workload = gemm::Workload::packed(problem_for(kit));
    SCOPED_TRACE(gemm::describe(workload.problem));
    EXPECT_TRUE(gemm::sm90::has_same_form(like(kit, workload), kit.form));
    for (const Config& config : kit.binaries)
      EXPECT_STREQ(gemm::native::objection(workload, config, device), nullptr);
  }
}

TEST(GpuBuiltInKernels, EachIsRight) {
  SKIP_WITHOUT_HOPPER();
  gemm::Testbed testbed;
  for (const gemm::sm90::Kit& kit : gemm::sm90::built_in_kits()) {
    const Problem problem = problem_for(kit);
    // The second family's are built in for any alignment.
    for (const bool is_moved : {false, true}) {
      if (is_moved && std::ranges::none_of(kit.binaries, gemm::native::is_portable)) continue;
      const Operands operands =
          testbed.lay_out(problem, 1, {.input_offset = is_moved ? 1 : 0}).front();
      const gemm::Call call = gemm::make_call(problem, operands);
      ASSERT_TRUE(is_moved || gemm::sm90::has_same_form(like(kit, call.workload), kit.form))
          << gemm::describe(problem);
      for (const Config& config : kit.binaries) {
        if (is_moved && !gemm::native::is_portable(config)) continue;
        const gemm::native::Launcher launch = jit::Gpu::current().prepare(call.workload, config);
        EXPECT_EQ(testbed.check(problem, operands, nullptr, [&] { launch(call, nullptr); }).fault,
                  "")
            << gemm::describe(problem) << ", " << gemm::describe(config);
      }
    }
  }
}

}  // namespace
}  // namespace tilewise::test
