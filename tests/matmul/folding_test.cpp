// An RMSNorm of A within the GEMM's kernel.

#include "ops/gemm/sm90/folding.hpp"

#include "matmul/harness.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::test {
namespace {

using gemm::sm90::norming_twin;
using gemm::sm90::with_norm;

/// Their configurations are those of the twins.
std::vector<Case> drawn(std::size_t count, const DeviceDescription& device) {
  Dice dice(1);
  std::vector<Case> cases;
  while (cases.size() < count) {
    Case each{.problem = {dice.between(1, dice.among({8, gemm::sm90::most_normed_rows})),
                          16 * dice.between(1, 200), 8 * dice.between(1, 600)},
              .alpha = 0.1F,
              .constant_b = dice.one_in(2)};
    Problem& problem = each.problem;
    problem.epilogue = {dice.one_in(3), dice.one_in(3) ? Activation::swiglu : Activation::none};
    if (dice.one_in(3)) {
      problem.weights = dice.among<WeightFormat>({{Packing::int4, 128}, {Packing::mxfp4, 32}});
      problem.k = round_up(problem.k, problem.weights.group_size);
    }
    const gemm::Workload workload = each.workload();
    const auto has_twin = [&](const Config& config) {
      return gemm::native::objection(workload, config, device) == nullptr &&
             norming_twin(workload, config, device);
    };
    if (!dice.complete(each, device, has_twin)) continue;
    each.config = norming_twin(workload, each.config, device).value_or(Config{});
    crowd_sometimes(dice, each);
    cases.push_back(each);
  }
  return cases;
}

void compile_twins(const std::vector<Case>& cases, const DeviceDescription& device) {
  parallel_for(cases.size(), [&](std::size_t i) {
    const gemm::Workload workload = with_norm(cases[i].workload());
    EXPECT_EQ(jit::compile_config(workload, cases[i].config, device).resources.spill_bytes, 0)
        << gemm::native::kernel_name(gemm::native::binary_of(workload, cases[i].config));
  });
}

/// All of a row has one magnitude, a power of two, so its norm is exactly ± the weight.
struct ExactNorm {
  ExactNorm(const Problem& problem, Dice& dice) {
    std::vector<std::uint16_t> weights(problem.k);
    for (std::uint16_t& bits : weights) bits = dice.between(0x3e80, 0x3fff);
    std::vector<std::uint16_t> inputs;
    std::vector<std::uint16_t> results;
    for (std::int64_t row = 0; row < problem.m; ++row) {
      const int magnitude = dice.between(110, 140) << 7;
      for (const std::uint16_t bits : weights) {
        const int sign = dice.between(0, 1) << 15;
        inputs.push_back(sign | magnitude);
        results.push_back(sign | bits);
      }
    }
    weight = cuda::DeviceBuffer::copy_of(weights);
    input = cuda::DeviceBuffer::copy_of(inputs);
    result = cuda::DeviceBuffer::copy_of(results);
  }

  cuda::DeviceBuffer weight;
  cuda::DeviceBuffer input;
  cuda::DeviceBuffer result;
};

/// `run` gets the operands before the norm.
void expect_right(gemm::Testbed& testbed, const Case& each,
                  const std::function<void(const Operands&, const InputNorm&)>& run) {
  SCOPED_TRACE(gemm::describe(each.problem) + " by " + gemm::describe(each.config));
  Dice dice(2);
  const ExactNorm norm(each.problem, dice);
  Operands before = testbed.lay_out(each.problem).front();
  before.alpha = each.alpha;
  before.constant_b = each.constant_b;
  Operands after = before;
  before.a = norm.input.data();
  after.a = norm.result.data();
  const auto check = [&] {
    return testbed.check(each.problem, after, nullptr,
                         [&] { run(before, {norm.weight.data(), 0}); });
  };
  const gemm::Verdict first = check();
  EXPECT_EQ(first.fault, "");
  EXPECT_EQ(check().checksum, first.checksum);
}

TEST(GpuFolding, EveryKindOfTwinMultipliesTheNormalisedRows) {
  SKIP_WITHOUT_HOPPER();
  jit::Gpu& gpu = jit::Gpu::current();
  const std::vector<Case> cases = drawn(80, gpu.device());
  compile_twins(cases, gpu.device());
  gemm::Testbed testbed;
  for (const Case& each : cases) {
    expect_right(testbed, each, [&](const Operands& operands, const InputNorm& norm) {
      gemm::Call call = gemm::make_call(each.problem, operands, each.constraints);
      ASSERT_TRUE(gemm::add_norm(norm, call));
      gpu.prepare(call.workload, each.config)(call, nullptr);
    });
  }
}

TEST(GpuFolding, OnlyAFewRowsOfBf16Fold) {
  SKIP_WITHOUT_HOPPER();
  gemm::Testbed testbed;
  const Problem layer{3, 5120, 3072};
  expect_right(testbed, {layer}, [&](const Operands& operands, const InputNorm& norm) {
    EXPECT_FALSE(try_matmul_with_norm({3, 5120, 3072, DType::f16}, operands, norm));
    EXPECT_FALSE(try_matmul_with_norm(layer, operands, {norm.weight, 0, 0.5F}));
    EXPECT_FALSE(try_matmul_with_norm(layer, operands, norm, nullptr,
                                      {.constraints = {.batch_invariant = true}}));
    EXPECT_THROW(std::ignore = try_matmul_with_norm(layer, operands, {}), InputError);
    EXPECT_TRUE(try_matmul_with_norm(layer, operands, norm));
  });
}

TEST(Folding, ATwinTakesAllRowsInOneTile) {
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
  EXPECT_EQ(norming_twin(gemm::Workload::packed({8, 4096, 4096}), pick, device), pick);
  EXPECT_EQ(norming_twin(gemm::Workload::packed({9, 4096, 4096}), pick, device), std::nullopt);
  EXPECT_EQ(norming_twin(gemm::Workload::packed({1, 4096, 4092}), pick, device), std::nullopt);
}

TEST(Folding, ASampleCompilesWithoutSpills) {
  SKIP_WITHOUT_NVRTC();
  const DeviceDescription device = find_device("h100");
  compile_twins(drawn(3, device), device);
}

}  // namespace
}  // namespace tilewise::test
