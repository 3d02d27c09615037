// The halves of an RMSNorm, within the GEMMs on either side.

#include "ops/gemm/sm90/folding.hpp"

#include <bit>

#include "matmul/harness.hpp"

namespace tilewise::test {
namespace {

using gemm::sm90::twin_can_run;
using gemm::sm90::with_norm;
using Bits = std::vector<std::uint16_t>;

constexpr std::int64_t run_length = kernel::FoldedNorm::run;

float widened(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::vector<Case> with_twins(std::size_t count, bool starts, const DeviceDescription& device) {
  Dice dice(1);
  std::vector<Case> cases;
  while (cases.size() < count) {
    Case each{.problem = {dice.between(1, dice.among({8, kernel::most_folded_rows})),
                          64L * dice.between(1, 50), 64L * dice.between(1, 80)},
              .alpha = 0.1F,
              .constant_b = dice.one_in(2)};
    Problem& problem = each.problem;
    const bool is_gated = !starts && dice.one_in(3);
    problem.epilogue = {dice.one_in(3), is_gated ? Activation::swiglu : Activation::none, starts};
    if (dice.one_in(3)) {
      problem.weights = dice.among<WeightFormat>({{Packing::int4, 128}, {Packing::mxfp4, 32}});
      problem.k = round_up(problem.k, problem.weights.group_size);
    }
    const gemm::Workload workload = each.workload();
    const auto has_twin = [&](const Config& config) {
      return gemm::native::objection(workload, config, device) == nullptr &&
             twin_can_run(workload, config, device);
    };
    if (!dice.complete(each, device, has_twin)) continue;
    crowd_sometimes(dice, each);
    cases.push_back(each);
  }
  parallel_for(cases.size(), [&](std::size_t i) {
    const gemm::Workload workload = with_norm(cases[i].workload());
    EXPECT_EQ(jit::compile_config(workload, cases[i].config, device).resources.spill_bytes, 0)
        << gemm::native::kernel_name(gemm::native::binary_of(workload, cases[i].config));
  });
  return cases;
}

Operands operands_of(gemm::Testbed& testbed, const Case& each) {
  Operands operands = testbed.lay_out(each.problem).front();
  operands.alpha = each.alpha;
  operands.constant_b = each.constant_b;
  return operands;
}

void run_twin(const Case& each, const Operands& operands, const kernel::FoldedNorm& norm) {
  gemm::Call call = gemm::make_call(each.problem, operands, each.constraints);
  call.params.norm = norm;
  call.workload.folds_norm = true;
  jit::Gpu::current().prepare(call.workload, each.config)(call, nullptr);
}

TEST(GpuFolding, TheFirstHalfLeavesTheWeightedRowsAndTheirSquares) {
  SKIP_WITHOUT_HOPPER();
  gemm::Testbed testbed;
  Dice dice(2);
  for (const Case& each : with_twins(30, /*starts=*/true, jit::Gpu::current().device())) {
    SCOPED_TRACE(gemm::describe(each.problem) + " by " + gemm::describe(each.config));
    const std::int64_t size = each.problem.m * each.problem.n;
    Bits weight(each.problem.n);
    for (std::uint16_t& bits : weight) bits = dice.between(0x3e80, 0x3fff);
    const auto weights = cuda::DeviceBuffer::copy_of(weight);
    // Each has room to spare, which must stay as it is.
    const auto weighted = cuda::DeviceBuffer::copy_of(Bits(2 * size));
    const auto squares = cuda::DeviceBuffer::copy_of(std::vector<float>(2 * size / run_length));
    const auto result = cuda::DeviceBuffer::copy_of(Bits(2 * size));
    const kernel::FoldedNorm norm{weights.data<std::uint16_t>(), weighted.data<std::uint16_t>(),
                                  squares.data<float>(), dice.one_in(2) ? 1.0F : 0.0F};
    Operands operands = operands_of(testbed, each);
    const auto run = [&] { run_twin(each, operands, norm); };
    EXPECT_EQ(testbed.check(each.problem, operands, nullptr, run).fault, "");
    operands.d = result.data();
    operands.ldd = each.problem.n;
    run();

    const Bits d = result.to_vector<std::uint16_t>();
    const Bits products = weighted.to_vector<std::uint16_t>();
    std::vector<double> sums(2 * size / run_length);
    for (std::int64_t i = 0; i < 2 * size; ++i) {
      const double x = widened(d[i]);
      const double exact = x * (widened(weight[i % each.problem.n]) + norm.weight_offset);
      ASSERT_NEAR(widened(products[i]), exact, std::abs(exact) / 256) << "at " << i;
      sums[i / run_length] += x * x;
    }
    const std::vector<float> found = squares.to_vector<float>();
    for (std::size_t i = 0; i < sums.size(); ++i) ASSERT_NEAR(found[i], sums[i], sums[i] * 1e-6);
  }
}

// Each row is a power of two times what the reference reads, and its squares undo that exactly.
TEST(GpuFolding, TheSecondHalfScalesEachRowByItsSquares) {
  SKIP_WITHOUT_HOPPER();
  gemm::Testbed testbed;
  Dice dice(3);
  for (const Case& each : with_twins(40, /*starts=*/false, jit::Gpu::current().device())) {
    SCOPED_TRACE(gemm::describe(each.problem) + " by " + gemm::describe(each.config));
    Bits normalised;
    Bits scaled;
    std::vector<float> sums;
    for (std::int64_t row = 0; row < each.problem.m; ++row) {
      const int exponent = dice.between(-10, 10);
      for (std::int64_t i = 0; i < each.problem.k; ++i) {
        normalised.push_back(dice.between(0x3e80, 0x3fff) | dice.between(0, 1) << 15);
        scaled.push_back(normalised.back() + exponent * 128);
      }
      for (std::int64_t i = 0; i < each.problem.k / run_length; ++i)
        sums.push_back(std::ldexp(i % 2 == 0 ? 8.0F : 24.0F, 2 * exponent));
    }
    const auto for_reference = cuda::DeviceBuffer::copy_of(normalised);
    const auto for_twin = cuda::DeviceBuffer::copy_of(scaled);
    const auto squares = cuda::DeviceBuffer::copy_of(sums);
    Operands expected = operands_of(testbed, each);
    Operands given = expected;
    expected.a = for_reference.data();
    given.a = for_twin.data();
    const auto run = [&] { run_twin(each, given, {.squares = squares.data<float>()}); };
    EXPECT_EQ(testbed.check(each.problem, expected, nullptr, run).fault, "");
  }
}

TEST(Folding, OnlyAFewRowsOfBf16Fold) {
  const DeviceDescription device = find_device("h100");
  const Config pick{.swap_ab = true,
                    .tile_m = 64,
                    .tile_n = 8,
                    .tile_k = 128,
                    .stages = 6,
                    .schedule = Schedule::warp_specialized,
                    .split_k = 4,
                    .persistent = false,
                    .store = StoreMethod::direct};
  const auto folds = [&](const Problem& problem, const Constraints& constraints = {}) {
    return twin_can_run(gemm::Workload::packed(problem, constraints), pick, device);
  };
  EXPECT_TRUE(folds({32, 4096, 4096}));
  EXPECT_FALSE(folds({33, 4096, 4096}));
  EXPECT_FALSE(folds({.m = 17, .n = 4096, .k = 4096, .weights = {Packing::int4, 128}}));
  EXPECT_FALSE(folds({1, 4096, 4080}));
  EXPECT_FALSE(folds({8, 4096, 4096, DType::f16}));
  EXPECT_FALSE(folds({8, 4096, 4096}, {.batch_invariant = true}));
}

TEST(Folding, EachHalfCompilesWithoutSpills) {
  SKIP_WITHOUT_NVRTC();
  for (const bool starts : {true, false}) with_twins(2, starts, find_device("h100"));
}

}  // namespace
}  // namespace tilewise::test
