#include "ops/gemm/sm90/chain.hpp"

#include <gmock/gmock.h>

#include "ops/gemm/call.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/folding.hpp"
#include "ops/gemm/sm90/kit.hpp"

namespace tilewise::gemm::sm90 {
namespace {

TEST(Chains, TakeAFewRowsWithConstantWeightsAndSomethingToReadNext) {
  alignas(256) static char memory[256];
  const Operands linked{.a = memory,
                        .b = memory,
                        .d = memory,
                        .constant_b = true,
                        .read_next = memory,
                        .read_next_bytes = sizeof(memory)};
  const auto is_chained = [](const Problem& problem, const Operands& operands,
                             const Constraints& constraints = {}) {
    return make_call(problem, operands, constraints).workload.is_chained;
  };
  EXPECT_TRUE(is_chained({32, 512, 512}, linked));
  EXPECT_TRUE(is_chained({1, 512, 512, DType::f16}, linked));
  EXPECT_FALSE(is_chained({33, 512, 512}, linked));
  EXPECT_FALSE(is_chained({8, 512, 513}, linked));
  EXPECT_FALSE(is_chained({8, 512, 512, DType::tf32}, linked));
  EXPECT_FALSE(is_chained({8, 512, 512}, linked, {.batch_invariant = true}));
  Operands changing = linked;
  changing.constant_b = false;
  EXPECT_FALSE(is_chained({8, 512, 512}, changing));
  Operands last = linked;
  last.read_next = nullptr;
  EXPECT_FALSE(is_chained({8, 512, 512}, last));
}

TEST(Chains, EveryKitHasALegalKernelForAnySize) {
  const DeviceDescription device = find_device("h100");
  Random random(1);
  for (const Kit& kit : built_in_kits()) {
    for (int draw = 0; kit.form.is_chained && draw < 40; ++draw) {
      Workload workload = kit.form;
      const auto size = [&] {
        return std::int64_t{128} * (1 + random.below(1 << random.below(11)));
      };
      workload.problem.m = 1 + static_cast<std::int64_t>(random.below(most_chained_rows));
      workload.problem.n = size();
      workload.problem.k = size();
      SCOPED_TRACE(describe(workload.problem));
      const ops::Selection held = select_compiled({&family()}, workload, device, kit.binaries, 1);
      const Config pick = config_of(held.picks.at(0).kernel);
      EXPECT_EQ(objection(workload, pick, device), nullptr);
      EXPECT_THAT(chain_configs(workload, device), testing::Contains(pick));
      EXPECT_THAT(kit.binaries, testing::Contains(compiled_part(pick)));
    }
  }
}

TEST(Chains, EveryKernelOfABf16LayerCanFoldItsNorm) {
  const DeviceDescription device = find_device("h100");
  for (const Epilogue epilogue :
       {Epilogue{}, Epilogue{.residual = true}, Epilogue{.activation = Activation::swiglu}}) {
    for (const std::int64_t m : {1, 9, 32}) {
      const Workload workload =
          chained(Workload::packed({.m = m, .n = 5120, .k = 3072, .epilogue = epilogue}));
      const std::vector<Config> configs = chain_configs(workload, device);
      EXPECT_THAT(configs, testing::SizeIs(testing::Gt(8)));
      for (const Config& config : configs)
        EXPECT_TRUE(twin_can_run(workload, config, device)) << describe(config);
    }
  }
}

TEST(Chains, HaveTheirOwnRankerAndKit) {
  const DeviceDescription device = find_device("h100");
  const Workload alone = Workload::packed({1, 3072, 3072});
  const ops::Selector selector{&family()};
  const ops::Selection selection = selector.select(task_of(chained(alone)), device, 1);
  EXPECT_EQ(selection.ranker, selector.ranker->specialists.at("chains").get());
  EXPECT_EQ(selector.select(task_of(alone), device, 1).ranker, selector.ranker.get());
  EXPECT_NE(Kits().of(chained(alone), device).data(), Kits().of(alone, device).data());
}

}  // namespace
}  // namespace tilewise::gemm::sm90
