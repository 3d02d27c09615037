#include <set>

#include "matmul/harness.hpp"
#include "ops/gemm/sm90/space.hpp"

namespace tilewise::test {
namespace {

/// Sizes that no tile divides. Only an operand's contiguous axis is kept a multiple of 16 bytes.
Case ragged_case(Dice& dice, DType dtype) {
  Case each;
  Problem& problem = each.problem;
  problem.dtype = dtype;
  if (kernel::size_of(dtype) == 2) {
    problem.a_layout = dice.among({Layout::row, Layout::col});
    problem.b_layout = dice.among({Layout::row, Layout::col});
  }
  const auto size = [&](int most, int multiple) {
    return multiple * dice.between(1, most / multiple);
  };
  const bool k_free = problem.a_layout == Layout::col && problem.b_layout == Layout::row;
  problem.m = size(dice.among({40, 700, 700}), problem.a_layout == Layout::col ? 8 : 1);
  problem.n = size(1100, problem.b_layout == Layout::col && dice.one_in(5) ? 1 : 8);
  problem.k = size(dice.among({300, 2500, 2500}), k_free ? 1 : 16 / kernel::size_of(dtype));
  problem.epilogue.residual = dice.one_in(4);
  each.placement.input_padding = dice.among({0, 16});
  each.placement.output_padding = dice.among({0, 0, 8, 8, 8, 3});
  each.alpha = dice.among({1.0F, 1.0F, -0.375F});
  each.constant_b = dice.one_in(4);
  return each;
}

/// Few SMs make a persistent block take many tiles.
void crowd_sometimes(Dice& dice, Case& each) {
  if (each.config.persistent && !dice.one_in(4)) each.constraints.sms = dice.among({8, 16});
  if (each.constraints.sms == 8 && each.config.cluster_m * each.config.cluster_n == 1)
    each.constraints.sms = 2;
}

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

void add_features(Dice& dice, Case& each) {
  Problem& problem = each.problem;
  if (gemm::is_fp8(problem.dtype)) {
    problem.scaling =
        dice.among({Scaling::none, Scaling::tensor, Scaling::row, Scaling::block, Scaling::block});
    problem.fast_accumulation = problem.scaling != Scaling::block && dice.one_in(2);
  }
  problem.out_dtype = dice.among({DType::bf16, DType::bf16, DType::f16, DType::f32});
  problem.epilogue.bias = dice.one_in(2);
  problem.epilogue.activation = static_cast<Activation>(dice.between(0, 4));
  if (problem.epilogue.activation == Activation::swiglu) {
    problem.n = (problem.n + 15) / 16 * 16;
    problem.b_layout = Layout::col;
    problem.k = (problem.k + 15) / 16 * 16;
  }
  each.alpha = 0.03F;

  problem.batch = dice.among({1, 3, 5});
  problem.grouping =
      problem.batch == 1 ? Grouping::none : static_cast<Grouping>(dice.between(0, 2));
  if (problem.grouping == Grouping::contiguous) {
    std::vector<std::int64_t> rows(problem.batch);
    for (std::int64_t& count : rows) count = dice.one_in(4) ? 0 : dice.between(1, 300);
    rows.back() += 1;
    each.constraints.group_alignment = each.placement.group_alignment =
        dice.among({64, 128, 128, 256});
    each.placement.group_rows = pad_groups(rows, each.placement.group_alignment).group_rows;
    problem.m = static_cast<std::int64_t>(each.placement.group_rows.size());
  } else if (problem.grouping == Grouping::masked) {
    for (int group = 0; group < problem.batch; ++group) {
      each.placement.group_rows.push_back(dice.between(-20, static_cast<int>(problem.m) + 20));
    }
  }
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

TEST(GpuKernels, PortableKernelTakesAnyAlignment) {
  SKIP_WITHOUT_GPU();
  Dice dice(3);
  std::vector<Case> cases;
  while (cases.size() < 48) {
    Case each = ragged_case(dice, dice.among({DType::bf16, DType::f16, DType::tf32}));
    if (dice.one_in(2)) add_features(dice, each);
    each.problem.k = dice.one_in(12) ? 0 : dice.between(1, 500);
    each.placement.input_offset = dice.between(0, 3);
    each.placement.output_offset = dice.between(0, 1);
    each.constraints.sms = dice.among({0, 0, 3});
    const auto configs = gemm::mma::configs(each.workload(), jit::Gpu::current().device());
    each.config = dice.one_in(2) ? configs.front() : configs.back();
    cases.push_back(each);
  }
  expect_right(cases);
}

}  // namespace
}  // namespace tilewise::test
