// What every registered family of GEMMs must do.

#include <fmt/core.h>
#include <rapidcheck.h>

#include <cmath>

#include "ops/gemm/family.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "ops/selector.hpp"
#include "support/support.hpp"

namespace tilewise::gemm {
namespace {

class EveryFamily : public testing::TestWithParam<std::string> {
 protected:
  const ops::Family& family = ops::find_family(GetParam());
  const DeviceDescription h100 = find_device("h100");
  const ops::Selector selector{&family};
  const Task task = task_of(Workload::packed({200, 3072, 1536}));
};

TEST_P(EveryFamily, PicksLegalKernelsThatSurviveATableOrElseSaysWhyNot) {
  EXPECT_TRUE(rc::check([&] {
    const auto size = [] {
      return *rc::gen::inRange<std::int64_t>(1, 50) << *rc::gen::element(0, 4, 4, 7);
    };
    Problem problem{size(), size(), size(),
                    *rc::gen::element(DType::bf16, DType::bf16, DType::e4m3, DType::tf32)};
    problem.epilogue.activation =
        *rc::gen::element(Activation::none, Activation::gelu, Activation::silu);
    const Task drawn = task_of(Workload::packed(problem));
    const DeviceDescription device = find_device(*rc::gen::element("h100", "h200", "a100", "l40s"));
    if (const char* reason = family.refusal(drawn, device)) {
      const std::string error = test::error_of([&] { selector.select(drawn, device, 1); });
      RC_ASSERT(error.find(reason) != std::string::npos);
      return;
    }
    const Rated pick = selector.select(drawn, device, 1).picks.at(0);
    RC_ASSERT(family.objection(drawn, pick.kernel, device) == nullptr);
    RC_ASSERT(std::isfinite(pick.microseconds) && pick.microseconds > 0);
    const std::string text =
        fmt::format("{}\n{}\n", family.facts.columns, family.cells(pick.kernel));
    RC_ASSERT(family.kernels_in(Table::parse(text, "the pick")).at(0) == pick.kernel);
  }));
}

TEST_P(EveryFamily, PredictsFromTheCostsThatItLists) {
  const Kernel kernel = selector.select(task, h100, 1).picks[0].kernel;
  const double fitted = family.rate(task, kernel, h100).microseconds;
  std::vector<double> values;
  for (const ops::Cost& cost : family.facts.costs) values.push_back(cost.value);
  EXPECT_EQ(family.predict(task, kernel, h100, values).total(), fitted);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (family.facts.costs[i].name != "launch_share") continue;
    values[i] += 1;
    EXPECT_NEAR(family.predict(task, kernel, h100, values).total(), fitted + h100.rates.launch_us,
                1e-9);
  }
}

TEST_P(EveryFamily, GivesAFiniteValueForEachFeature) {
  std::vector<std::size_t> columns(operation().features(ranking::FeatureSet::hardware).size());
  std::iota(columns.begin(), columns.end(), 0);
  const std::vector<Kernel> kernels = ops::kernels_of(selector.select(task, h100, 2).picks);
  const ranking::Rows rows = family.rows(task, kernels, h100, columns);
  ASSERT_EQ(rows.features.size(), 2 * 113);
  EXPECT_FLOAT_EQ(rows.features[0], std::log2(200.0F));
  EXPECT_TRUE(std::ranges::all_of(rows.features, [](float value) { return std::isfinite(value); }));
  EXPECT_THAT(rows.settings[0], testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(16))));
}

TEST_P(EveryFamily, ExplainsItsPickAndTheRunnersUp) {
  const ops::Selection selection = selector.select(task, h100, family.facts.explained_picks);
  const std::string text = selector.explain(selection, h100);
  EXPECT_THAT(text, testing::StartsWith(
                        "200x3072x1536 bf16 row/col on h100 (measured rates)\n  pick       " +
                        family.describe(selection.picks[0].kernel)));
  for (const char* label : {"predicted", "phases", "limits", "occupancy", "waves", "waste",
                            "traffic", "selector", "runners-up"}) {
    EXPECT_THAT(text, testing::HasSubstr(fmt::format("\n  {} ", label)));
  }
}

std::vector<std::string> gemm_family_names() {
  std::vector<std::string> names = ops::family_names();
  std::erase_if(names, [](const std::string& name) {
    return &ops::find_family(name).facts.operation != &operation();
  });
  return names;
}

INSTANTIATE_TEST_SUITE_P(Registry, EveryFamily, testing::ValuesIn(gemm_family_names()));

TEST(Registry, NamesTheFamiliesThatItHas) {
  EXPECT_REJECTED(ops::find_family("cublas"), "'cublas'; expected one of native, ");
}

TEST(Format, CountsBitsAndSaysWhatAScaleCovers) {
  const Format nibbles{.bits = 4};
  EXPECT_EQ(nibbles.bytes(4096), 2048);
  EXPECT_TRUE(nibbles.is_aligned(32, 16));
  EXPECT_FALSE(nibbles.is_aligned(48, 16));

  const auto covered = [](Scaling scaling, bool is_b) {
    const Format format = input_format({.dtype = DType::e4m3, .scaling = scaling}, is_b);
    return std::pair(format.scale_rows, format.scale_depth);
  };
  EXPECT_THAT(covered(Scaling::none, false), testing::Pair(0, 0));
  EXPECT_THAT(covered(Scaling::tensor, true), testing::Pair(Format::whole, Format::whole));
  EXPECT_THAT(covered(Scaling::row, true), testing::Pair(1, Format::whole));
  EXPECT_THAT(covered(Scaling::block, false), testing::Pair(1, 128));
  EXPECT_THAT(covered(Scaling::block, true), testing::Pair(128, 128));
}

TEST(Winners, ServeOnlyTheirOwnCardAndProblemAndOnlyWhereLegal) {
  const TempDir folder;
  const test::ScopedVariable variable("TILEWISE_WINNERS_DIR", folder.path());
  const DeviceDescription h100 = find_device("h100");
  const Problem problem{200, 3072, 1536};
  const Config config{.tile_m = 64, .tile_n = 32, .tile_k = 64, .stages = 3};
  sm90::save_winner(h100.product, problem, {config, 7.5});

  const sm90::Winners winners(h100.product);
  ASSERT_NE(winners.find(Workload::packed(problem), h100), nullptr);
  EXPECT_EQ(winners.find(Workload::packed(problem), h100)->config, config);
  EXPECT_EQ(winners.find(Workload::packed({201, 3072, 1536}), h100), nullptr);
  EXPECT_EQ(winners.find(Workload::packed(problem, {.block_multiple_n = 64}), h100), nullptr);
  EXPECT_EQ(winners.find(Workload::packed(problem, {.batch_invariant = true}), h100), nullptr);
  EXPECT_EQ(sm90::Winners("NVIDIA H200").find(Workload::packed(problem), h100), nullptr);
}

}  // namespace
}  // namespace tilewise::gemm
