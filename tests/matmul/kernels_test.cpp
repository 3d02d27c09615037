#include <set>

#include "matmul/harness.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::test {
namespace {

std::vector<Case> sample_of_configs(const DeviceDescription& device) {
  std::vector<std::function<bool(const Config&)>> wishes;
  const auto wish_each = [&](int Config::* parameter, int low, int high, int step) {
    for (int value = low; value <= high; value += step) {
      wishes.emplace_back([=](const Config& config) { return config.*parameter == value; });
    }
  };
  wish_each(&Config::tile_n, 8, 256, 8);
  wish_each(&Config::split_k, 1, 8, 1);
  wish_each(&Config::stages, 2, 25, 1);
  wishes.resize(320);

  Dice dice(1);
  std::vector<Case> cases;
  while (cases.size() < wishes.size()) {
    Case each = ragged_case(dice, dice.among({DType::bf16, DType::f16}));
    const auto& wish = wishes[cases.size()];
    if (cases.size() >= 40 && wish) {
      // Only the smallest stage fits so many times.
      each.problem = {each.problem.m, each.problem.n, 4008};
      each.config = {.swap_ab = true,
                     .tile_m = 64,
                     .tile_n = 8,
                     .tile_k = 64,
                     .stages = static_cast<int>(cases.size()) - 38,
                     .store = StoreMethod::direct};
    } else if (!dice.complete(each, device, wish)) {
      continue;
    }
    crowd_sometimes(dice, each);
    cases.push_back(each);
  }
  return cases;
}

TEST(KernelSample, CoversEveryValueOfEveryParameter) {
  const std::vector<Case> cases = sample_of_configs(find_device("h100"));
  const auto values = [&](auto Config::* parameter) {
    std::set<int> seen;
    for (const Case& each : cases) seen.insert(static_cast<int>(each.config.*parameter));
    return seen.size();
  };
  EXPECT_EQ(values(&Config::swap_ab), 2);
  EXPECT_EQ(values(&Config::tile_m), 4);
  EXPECT_EQ(values(&Config::tile_n), 32);
  EXPECT_EQ(values(&Config::tile_k), 3);
  EXPECT_EQ(values(&Config::stages), 24);
  EXPECT_EQ(values(&Config::schedule), 3);
  EXPECT_EQ(values(&Config::cluster_m), 3);
  EXPECT_EQ(values(&Config::cluster_n), 3);
  EXPECT_EQ(values(&Config::split_k), 8);
  EXPECT_EQ(values(&Config::persistent), 2);
  EXPECT_EQ(values(&Config::store), 2);
  EXPECT_EQ(values(&Config::raster), 2);
  EXPECT_EQ(values(&Config::swizzle), 8);
}

TEST(GpuKernels, SampleOfConfigsIsRightAndRepeatable) {
  SKIP_WITHOUT_HOPPER();
  expect_right(sample_of_configs(jit::Gpu::current().device()));
}

std::vector<Case> cases_with_features(const DeviceDescription& device) {
  Dice dice(2);
  std::vector<Case> cases;
  while (cases.size() < 240) {
    Case each = ragged_case(dice, dice.among({DType::bf16, DType::f16, DType::e4m3, DType::e4m3,
                                              DType::e5m2, DType::tf32}));
    add_features(dice, each);
    if (!dice.complete(each, device)) continue;
    crowd_sometimes(dice, each);
    cases.push_back(each);
  }
  return cases;
}

TEST(GpuKernels, TypesEpiloguesAndGroupsCombineWithAnyConfig) {
  SKIP_WITHOUT_HOPPER();
  expect_right(cases_with_features(jit::Gpu::current().device()));
}

/// Any size may be odd, so A, B or both have lines that start anywhere.
std::vector<Case> realigned_cases(const DeviceDescription& device) {
  Dice dice(4);
  std::vector<Case> cases;
  const auto each_depth_first = [&](const Config& config) {
    return cases.size() >= 12 || config.stages == std::ssize(cases) + 2;
  };
  while (cases.size() < 160) {
    Case each = ragged_case(dice, dice.among({DType::bf16, DType::bf16, DType::bf16, DType::f16,
                                              DType::e4m3, DType::tf32}));
    Problem& problem = each.problem;
    for (std::int64_t* size : {&problem.m, &problem.n, &problem.k}) {
      *size += dice.one_in(2) ? 8 : dice.among({1, 2, 4, 7});
    }
    if (dice.one_in(3)) add_features(dice, each);
    each.placement.input_offset = dice.one_in(8) ? dice.between(1, 3) : 0;
    if (each.workload().aligned_inputs() || !gemm::sm90::suits_hopper(each.workload(), device) ||
        !dice.complete(each, device, each_depth_first)) {
      continue;
    }
    crowd_sometimes(dice, each);
    cases.push_back(each);
  }
  return cases;
}

TEST(KernelSample, RealignsEitherSideInEitherLayoutAtEveryLag) {
  std::set<std::array<bool, 4>> sides;
  std::set<int> lags;
  for (const Case& each : realigned_cases(find_device("h100"))) {
    const kernel::Spec spec = gemm::native::binary_of(each.workload(), each.config).spec;
    sides.insert(
        {spec.left_realigned, spec.right_realigned, spec.left_k_major, spec.right_k_major});
    lags.insert(kernel::realigning_lag(each.config.stages));
  }
  // Where both run along k, neither is realigned alone.
  EXPECT_EQ(sides.size(), 10);
  EXPECT_EQ(lags.size(), kernel::most_realigning_lag + 1);
}

TEST(KernelSample, NoBlockAsksForMoreRegistersThanItWasLaunchedWith) {
  const DeviceDescription device = find_device("h100");
  for (const auto& cases : {sample_of_configs(device), realigned_cases(device)}) {
    for (const Case& each : cases) {
      const kernel::Spec spec = gemm::native::binary_of(each.workload(), each.config).spec;
      if (!spec.rebalances_registers()) continue;
      EXPECT_LE(spec.consumers * spec.register_limit() + spec.producer_registers(),
                (spec.consumers + 1) * spec.even_registers(1));
    }
  }
}

TEST(GpuKernels, RealignedOperandsCombineWithAnyConfig) {
  SKIP_WITHOUT_HOPPER();
  expect_right(realigned_cases(jit::Gpu::current().device()));
}

}  // namespace
}  // namespace tilewise::test
