// The second family, and k in parts.

#include <set>

#include "matmul/harness.hpp"
#include "ops/gemm/mma/space.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/sm90/companions.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::test {
namespace {

constexpr const char* other_gpus[] = {"a100", "rtx3090", "l40s", "b200", "rtx5090"};

/// Of any type, epilogue and grouping, and at any alignment.
Case odd_case(Dice& dice) {
  Case each = ragged_case(dice, dice.among({DType::bf16, DType::bf16, DType::bf16, DType::f16,
                                            DType::e4m3, DType::e5m2, DType::tf32}));
  Problem& problem = each.problem;
  const Layout b_layout = problem.b_layout;
  for (std::int64_t* size : {&problem.m, &problem.n, &problem.k}) {
    if (dice.one_in(2)) *size = dice.between(1, dice.among({3, 20, 150, 600}));
  }
  const std::int64_t k = dice.one_in(30) ? 0 : problem.k;
  if (dice.one_in(2)) add_features(dice, each);
  // Unlike the Hopper kernel, this family gates any B.
  problem.b_layout = b_layout;
  problem.k = k;
  if (problem.grouping == Grouping::none && dice.one_in(6) && problem.m * problem.n < 3000) {
    problem.batch = dice.between(2, 700);
  }
  each.placement.input_offset = dice.one_in(4) ? dice.between(1, 3) : 0;
  each.placement.output_offset = dice.one_in(4) ? dice.between(1, 3) : 0;
  // Padding would make a vector's layout matter.
  if (std::min({problem.m, problem.n, problem.k}) <= 1) each.placement.input_padding = 0;
  each.constraints.sms = dice.among({0, 0, 0, 3});
  return each;
}

/// An offered binary, launched in any legal way.
std::vector<Case> portable_cases(const DeviceDescription& device, std::size_t count,
                                 unsigned seed) {
  Dice dice(seed);
  std::vector<Case> cases;
  while (cases.size() < count) {
    Case each = odd_case(dice);
    const std::vector<Config> binaries = gemm::mma::binaries(each.problem, gemm::mma::Offer::all);
    Config& config = each.config;
    config = binaries[dice.one_in(6) ? 0 : dice.between(0, static_cast<int>(binaries.size()) - 1)];
    if (gemm::mma::is_scalar(config)) {
      config.tile_n = 1 << dice.between(0, 8);
    } else {
      config.stages = dice.between(2, 5);
    }
    config.split_k = dice.one_in(2) ? 1 : dice.between(2, 20);
    config.persistent = each.constraints.sms != 0 || dice.one_in(2);
    config.raster = dice.among({Raster::m, Raster::n});
    if (gemm::native::objection(each.workload(), config, device) == nullptr) cases.push_back(each);
  }
  return cases;
}

TEST(CompanionSample, CoversEveryTileTypeAndGroupingWithAndWithoutParts) {
  std::set<std::array<int, 3>> tiles;
  std::set<std::pair<DType, Grouping>> kinds;
  std::set<std::tuple<Schedule, bool, bool>> ends;
  for (const Case& each : portable_cases(find_device("h100"), 300, 3)) {
    const Config binary = gemm::mma::compiled_part(each.config);
    tiles.insert(
        {binary.tile_m, binary.tile_n, binary.tile_k * gemm::multiplied_bytes(each.problem)});
    kinds.emplace(each.problem.dtype, each.problem.grouping);
    ends.emplace(binary.schedule, each.config.split_k > 1, gemm::activation_of(each.problem).gated);
  }
  EXPECT_EQ(tiles.size(), gemm::mma::binaries({}).size());
  EXPECT_GE(kinds.size(), 13);
  EXPECT_GE(ends.size(), 7);
}

TEST(GpuCompanions, SecondFamilyTakesAnyTypeEpilogueGroupingAndAlignment) {
  SKIP_WITHOUT_GPU();
  expect_right(portable_cases(jit::Gpu::current().device(), 300, 3));
}

/// The largest tiles have a main loop of their own, which few odd cases reach.
TEST(GpuCompanions, LargestTilesTakeAnyLayoutEdgeAndLengthOfK) {
  SKIP_WITHOUT_GPU();
  Dice dice(4);
  std::vector<Case> cases;
  while (cases.size() < 64) {
    Case each{.problem = {.m = 8 * dice.between(1, 50),
                          .n = 8 * dice.between(1, 80),
                          .k = 8 * dice.between(0, dice.among({8, 40, 300})),
                          .dtype = dice.among({DType::bf16, DType::f16}),
                          .a_layout = dice.among({Layout::row, Layout::col}),
                          .b_layout = dice.among({Layout::row, Layout::col})}};
    if (dice.one_in(2)) each.problem.out_dtype = DType::f32;
    each.problem.epilogue.bias = dice.one_in(3);
    const auto [rows, columns] = dice.among({std::pair(128, 128), {128, 256}, {256, 128}});
    each.config = gemm::mma::compiled_part({.tile_m = rows,
                                            .tile_n = columns,
                                            .tile_k = dice.among({32, 64, 64}),
                                            .schedule = Schedule::portable});
    if (rows == columns) each.config.stages = dice.between(2, 5);
    each.config.split_k = dice.among({1, 1, 3});
    each.config.persistent = dice.one_in(2);
    if (gemm::native::objection(each.workload(), each.config, jit::Gpu::current().device()) ==
        nullptr)
      cases.push_back(each);
  }
  expect_right(cases);
}

TEST(SecondFamily, TakesTheWideTileOnlyForALargeAlignedResult) {
  const auto width = [](const Problem& problem) {
    return select(problem, Device::named("a100")).config.tile_n;
  };
  EXPECT_EQ(width({8192, 8192, 8192}), 256);
  EXPECT_LT(width({512, 512, 8192}), 256);
  EXPECT_LT(width({8192, 8192, 8191}), 256);
}

TEST(GpuCompanions, HopperKernelTakesKInParts) {
  SKIP_WITHOUT_HOPPER();
  Dice dice(5);
  std::vector<Case> cases;
  while (cases.size() < 48) {
    Case each = odd_case(dice);
    each.problem.k = each.problem.k * 16 + dice.among({0, 0, 0, 3});
    const std::vector<Config> binaries = gemm::sm90::companions(each.workload());
    each.config = binaries[dice.between(0, static_cast<int>(binaries.size()) - 1)];
    each.config.split_k = dice.between(9, 40);
    each.config.stages = dice.between(2, 5);
    each.config.cluster_m = dice.among({1, 1, 2});
    each.config.cluster_n = dice.among({1, 1, 2, 4});
    if (gemm::sm90::objection(each.workload(), each.config, jit::Gpu::current().device()) ==
            nullptr &&
        !gemm::native::is_portable(each.config)) {
      cases.push_back(each);
    }
  }
  expect_right(cases);
}

TEST(GpuCompanions, NoKernelLetsALongSumSag) {
  SKIP_WITHOUT_HOPPER();
  // Each product has bits that a long running sum would drop.
  constexpr double factor = 1 + 0x1p-7;
  const Problem problem{.m = 64, .n = 32, .k = (1 << 21) + 72, .out_dtype = DType::f32};
  const auto inputs =
      cuda::DeviceBuffer::copy_of(std::vector<std::uint16_t>(problem.m * problem.k, 0x3f81));
  const cuda::DeviceBuffer result(problem.m * problem.n * sizeof(float));
  const cuda::DeviceBuffer workspace(most_workspace_bytes);
  const gemm::Call call = gemm::make_call(problem, {.a = inputs.data(),
                                                    .b = inputs.data(),
                                                    .d = result.data(),
                                                    .workspace = workspace.data(),
                                                    .workspace_bytes = workspace.size()});
  const auto tile = [](int m, int n, int k, Schedule schedule, int split_k) {
    return Config{.tile_m = m,
                  .tile_n = n,
                  .tile_k = k,
                  .stages = m == 1 ? 1 : 3,
                  .schedule = schedule,
                  .split_k = split_k,
                  .store = StoreMethod::direct};
  };
  for (const Config& config :
       {tile(64, 32, 64, Schedule::warp_specialized, 1),
        tile(128, 256, 64, Schedule::cooperative, 3),
        tile(64, 64, 128, Schedule::warp_specialized, 9), tile(128, 128, 64, Schedule::portable, 1),
        tile(128, 256, 64, Schedule::portable, 1), tile(16, 16, 256, Schedule::portable, 2),
        tile(1, 16, 64, Schedule::scalar, 1)}) {
    jit::Gpu::current().prepare(call.workload, config)(call, nullptr);
    for (const float sum : result.to_vector<float>()) {
      ASSERT_NEAR(sum / (factor * factor * static_cast<double>(problem.k)), 1, 1.3e-4)
          << gemm::describe(config);
    }
  }
}

TEST(GpuCompanions, AnyWorkspaceWillDo) {
  SKIP_WITHOUT_HOPPER();
  const Problem problem{.m = 24, .n = 40, .k = 300'000, .epilogue = {.bias = true}};
  const Plan plan(problem);
  ASSERT_GT(plan.workspace_bytes(), 0);
  EXPECT_EQ(Plan({16, 4096, 4096}).workspace_bytes(), 0);
  gemm::Testbed testbed;
  const Operands whole = testbed.lay_out(problem).front();
  for (const auto& [offset, bytes] : {std::pair<int, std::size_t>(0, 0),
                                      {0, plan.workspace_bytes() - 1},
                                      {0, plan.workspace_bytes()},
                                      {3, plan.workspace_bytes() + 256}}) {
    Operands operands = whole;
    operands.workspace = static_cast<char*>(whole.workspace) + offset;
    operands.workspace_bytes = bytes;
    EXPECT_EQ(testbed.check(problem, operands, nullptr, [&] { plan.run(operands); }).fault, "");
    // The check poisons it, so what is beyond the given bytes must be as that left it.
    std::array<std::uint8_t, 4096> beyond{};
    cuda::check(cuda::driver().memcpy_to_host(
                    beyond.data(), static_cast<char*>(operands.workspace) + bytes, beyond.size()),
                "reading");
    EXPECT_EQ(std::ranges::count(beyond, 0xff), beyond.size()) << bytes;
  }
}

/// What the selector picks for that GPU.
std::vector<Case> picks_for(const char* gpu, std::size_t count) {
  Dice dice(6);
  std::vector<Case> cases(count);
  for (Case& each : cases) {
    each = odd_case(dice);
    const Device device = Device::named(gpu);
    each.config = first_config(device.state().select(each.workload()));
  }
  return cases;
}

TEST(OtherGpus, PicksCompileAndFitTheirSharedMemory) {
  SKIP_WITHOUT_NVRTC();
  for (const char* gpu : other_gpus) {
    const DeviceDescription device = find_device(gpu);
    for (const Case& each : picks_for(gpu, 300)) {
      ASSERT_TRUE(gemm::native::is_portable(each.config));
      if (gemm::mma::is_scalar(each.config)) continue;
      EXPECT_LE(gemm::mma::Block(each.workload(), each.config).shared_bytes(),
                device.shared_bytes_for(1));
    }
    const Problem problems[] = {{4096, 4096, 4096},
                                {.m = 3, .n = 2, .k = 99999, .dtype = DType::f16},
                                {.m = 1024,
                                 .n = 4096,
                                 .k = 7168,
                                 .dtype = DType::e4m3,
                                 .scaling = Scaling::block,
                                 .batch = 8,
                                 .grouping = Grouping::contiguous}};
    parallel_for(std::size(problems), [&](std::size_t i) {
      const Config config = select(problems[i], Device::named(gpu)).config;
      const auto binary = gemm::native::binary_of(gemm::Workload::packed(problems[i]), config);
      EXPECT_LE(cuda::compile(gemm::native::compile_request(binary, device.compute_capability))
                    .resources.spill_bytes,
                32)
          << gpu << ": " << gemm::native::kernel_name(binary);
    });
  }
}

/// The driver finishes the compile, so this GPU runs the code of any that is no newer.
TEST(GpuCompanions, RunsAsOtherGpusWould) {
  SKIP_WITHOUT_GPU();
  const jit::Gpu& own = jit::Gpu::current();
  gemm::Testbed testbed;
  for (const char* gpu : other_gpus) {
    SCOPED_TRACE(gpu);
    const DeviceDescription device = find_device(gpu);
    if (device.shared_bytes_per_sm > own.device().shared_bytes_per_sm) continue;
    const std::vector<Case> cases = picks_for(gpu, 32);
    std::vector<std::optional<gemm::native::Kernels>> kernels(cases.size());
    parallel_for(cases.size(), [&](std::size_t i) {
      const auto binary = gemm::native::binary_of(cases[i].workload(), cases[i].config);
      cuda::CompileRequest request = gemm::native::compile_request(
          binary, std::min(device.compute_capability, own.device().compute_capability));
      request.stops_at_ptx = true;
      const std::string ptx = cuda::compile_cache().get(request).cubin;
      const cuda::ScopedContext scope(own.context());
      kernels[i].emplace(cuda::load_module(ptx.c_str(), gpu), binary, device);
    });
    for (std::size_t i = 0; i < cases.size(); ++i) {
      expect_right(testbed, cases[i], [&](const gemm::Workload& workload) {
        return gemm::native::Launcher(workload, cases[i].config, device, kernels[i].value());
      });
    }
  }
}

}  // namespace
}  // namespace tilewise::test
