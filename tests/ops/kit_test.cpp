#include "ops/gemm/sm90/kit.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "ops/gemm/names.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/sample.hpp"

namespace tilewise::gemm::sm90 {
namespace {

/// Predicted, against selecting freely, on problems that no kit was chosen for.
double loss_of(const Workload& form, std::span<const Config> kit, const DeviceDescription& device) {
  const ops::Selector selector{&family()};
  constexpr std::size_t count = 400;
  double sum = 0;
  for (const Workload& workload : broad_sample(form, count, 77)) {
    const ops::Selection held = select_compiled(selector, workload, device, kit, 1);
    const Config config = config_of(held.picks.at(0).kernel);
    EXPECT_EQ(native::objection(workload, config, device), nullptr) << describe(workload.problem);
    EXPECT_THAT(kit, testing::Contains(compiled_part(config)));
    sum += std::max(0.0, std::log(slowdown_of(selector, workload, device, held.picks[0])));
  }
  return std::expm1(sum / count);
}

TEST(Kits, BuiltInOnesServeEverySizeUnderServersConstraints) {
  for (const Kit& kit : built_in_kits()) {
    if (kit.form.problem.dtype == DType::f16 || kit.form.is_chained) continue;
    Workload form = kit.form;
    form.constraints = {.sms = 20, .batch_invariant = true};
    for (const Workload& workload : broad_sample(form, 20, 5)) {
      const ops::Selection held =
          select_compiled({&family()}, workload, find_device("h200"), kit.binaries, 1);
      EXPECT_EQ(held.picks.size(), 1) << describe(workload.problem);
    }
  }
}

// If this fails after a change to the model or the kernels, run bench/kits.cpp again.
TEST(Kits, ALinearLayersLosesLittle) {
  const DeviceDescription device = find_device("h100");
  for (const bool bias : {false, true}) {
    const Workload form{{.epilogue = {.bias = bias}}};
    EXPECT_LT(loss_of(form, Kits().of(form, device), device), 0.015);
  }
}

TEST(Kits, OtherFormsGetAHandfulWhateverSizeComesFirst) {
  const DeviceDescription device = find_device("h100");
  const std::vector<Problem> problems{
      {.m = 128, .n = 64, .k = 64, .epilogue = {true, Activation::swiglu, true}},
      {.m = 128, .n = 64, .k = 64, .dtype = DType::tf32},
      {.m = 128, .n = 64, .k = 64, .batch = 2, .grouping = Grouping::contiguous},
      {.m = 128, .n = 64, .k = 64, .batch = 2, .grouping = Grouping::masked}};
  for (Problem problem : problems) {
    const Kits kits;
    const std::span<const Config> kit = kits.of(Workload::packed(problem), device);
    const auto others = std::ranges::count_if(kit, is_companion);
    EXPECT_LE(std::ssize(kit) - others, 8);
    EXPECT_LE(others, 6);
    EXPECT_LT(loss_of(Workload::packed(problem), kit, device), 0.12) << describe(problem);
    problem.m = problem.k = 8192;
    EXPECT_THAT(Kits().of(Workload::packed(problem), device), testing::ElementsAreArray(kit));
  }
}

TEST(Kits, ExpertsGetTheSameWhateverRowsTheFirstCallExpects) {
  const DeviceDescription device = find_device("h100");
  Problem problem{.m = 64, .n = 256, .k = 256, .batch = 8, .grouping = Grouping::unpadded};
  problem.epilogue.activation = Activation::relu;
  const Kits kits;
  const std::span<const Config> kit = kits.of(Workload::packed(problem), device);
  problem.expected_m = 1;
  EXPECT_THAT(Kits().of(Workload::packed(problem), device), testing::ElementsAreArray(kit));
}

TEST(Devices, TheH20IsPredictedAtItsOwnRate) {
  const Workload workload = Workload::packed({8192, 8192, 8192});
  const Rated pick =
      ops::Selector{&family()}.select(task_of(workload), find_device("h20"), 1).picks.front();
  EXPECT_NEAR(1e-6 * operations(workload.problem) / pick.microseconds, 142, 12);
}

}  // namespace
}  // namespace tilewise::gemm::sm90
