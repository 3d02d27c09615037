#include "tilewise/matmul.hpp"

#include <atomic>
#include <thread>

#include "base/stopwatch.hpp"
#include "base/table.hpp"
#include "cuda/stream.hpp"
#include "matmul/harness.hpp"
#include "ops/gemm/sm90/space.hpp"
#include "support/support.hpp"
#include "tilewise/blas.h"

namespace tilewise::test {
namespace {

constexpr std::uint16_t bf16_one = 0x3f80;

std::uint16_t to_bf16(float exact) {
  return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(exact) >> 16);
}

template <typename T>
cuda::DeviceBuffer filled(std::int64_t count, T value) {
  return cuda::DeviceBuffer::copy_of(std::vector<T>(count, value));
}

class GpuMatmul : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_HOPPER();
    testbed = std::make_unique<gemm::Testbed>();
  }

  std::string fault_of(const Problem& problem, const gemm::Placement& placement = {},
                       const Options& options = {}) {
    const Operands operands = testbed->lay_out(problem, 1, placement).front();
    return testbed
        ->check(problem, operands, nullptr, [&] { matmul(problem, operands, nullptr, options); })
        .fault;
  }

  void expect_all_right(const std::vector<Problem>& problems) {
    precompile(problems);
    for (const Problem& problem : problems) {
      for (const Compile compile : {Compile::automatic, Compile::wait}) {
        EXPECT_EQ(fault_of(problem, {}, {.compile = compile}), "") << gemm::describe(problem);
      }
    }
  }

  std::unique_ptr<gemm::Testbed> testbed;
};

TEST_F(GpuMatmul, TakesTheSmallestAndTheOddestSizes) {
  std::vector<Problem> problems;
  for (const std::int64_t m : {0, 1, 7, 129}) {
    for (const std::int64_t n : {0, 1, 8, 263}) {
      for (const std::int64_t k : {0, 1, 8, 1031})
        problems.push_back({.m = m, .n = n, .k = k, .epilogue = {.residual = k < 8}});
    }
  }
  expect_all_right(problems);
}

TEST_F(GpuMatmul, TakesPointersThatTmaCannot) {
  EXPECT_EQ(fault_of({200, 512, 512}, {.input_offset = 1}), "");
  EXPECT_EQ(fault_of({200, 512, 512}, {.output_offset = 1}), "");
  EXPECT_EQ(fault_of({200, 512, 512}, {.input_padding = 3, .output_padding = 5}), "");
}

TEST_F(GpuMatmul, TakesAVectorInEitherLayout) {
  expect_all_right({{1, 520, 1024, DType::bf16, Layout::col, Layout::row},
                    {520, 1, 1024, DType::bf16, Layout::col, Layout::row},
                    {1, 1, 1031, DType::bf16, Layout::col, Layout::row}});
  EXPECT_EQ(fault_of({1, 520, 1024, DType::bf16, Layout::col}, {.input_padding = 8}), "");
}

// The buffers end with the matrices, so that compute-sanitizer sees any read past them.
TEST_F(GpuMatmul, RealignsNothingFromBeyondTheEndOfALine) {
  constexpr std::uint16_t not_a_number = 0x7fc0;
  constexpr std::int64_t padding = 2;
  // Each ends with its allocation, so that compute-sanitizer sees any overrun.
  const auto ones_among_nans = [&](std::int64_t lines, std::int64_t length) {
    std::vector<std::uint16_t> values(lines * (length + padding) - padding, not_a_number);
    for (std::int64_t line = 0; line < lines; ++line)
      std::fill_n(&values[line * (length + padding)], length, bf16_one);
    return cuda::DeviceBuffer::copy_of(values);
  };
  using Sizes = std::array<std::int64_t, 3>;
  for (const auto [m, n, k] : {Sizes{37, 75, 131}, Sizes{129, 257, 1}, Sizes{3, 1, 65},
                               Sizes{65, 129, 129}, Sizes{1025, 2049, 193}}) {
    for (const Layout a_layout : {Layout::row, Layout::col}) {
      for (const Layout b_layout : {Layout::row, Layout::col}) {
        const std::int64_t a_length = a_layout == Layout::row ? k : m;
        const std::int64_t b_length = b_layout == Layout::row ? n : k;
        const auto a = ones_among_nans(m * k / a_length, a_length);
        const auto b = ones_among_nans(n * k / b_length, b_length);
        const auto d = filled<std::uint16_t>(m * n, 0);
        matmul({m, n, k, DType::bf16, a_layout, b_layout}, {.a = a.data(),
                                                            .b = b.data(),
                                                            .d = d.data(),
                                                            .lda = a_length + padding,
                                                            .ldb = b_length + padding});
        EXPECT_THAT(d.to_vector<std::uint16_t>(), testing::Each(to_bf16(static_cast<float>(k))));
      }
    }
  }
}

TEST_F(GpuMatmul, TakesAllOfDeepBench) {
  SKIP_WITHOUT_SHARED("shapes/deepbench.csv");
  const Table table = Table::read(shared_path("shapes/deepbench.csv"));
  const auto cell = [&](std::size_t row, const char* name) {
    return table.integer(row, table.column(name));
  };
  std::vector<Problem> problems;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    problems.push_back({.m = cell(row, "n"),
                        .n = cell(row, "m"),
                        .k = cell(row, "k"),
                        .a_layout = cell(row, "trans_b") == 0 ? Layout::row : Layout::col,
                        .b_layout = cell(row, "trans_a") == 0 ? Layout::row : Layout::col});
  }
  ASSERT_EQ(problems.size(), 248);
  expect_all_right(problems);
}

TEST_F(GpuMatmul, TakesMoreThanTwoToThe31Elements) {
  if (cuda::free_memory_bytes() < std::size_t{40} << 30) GTEST_SKIP() << "needs 40 GiB";
  expect_all_right({{448000, 7168, 64},
                    {448000, 64, 7168},
                    {64, 448000, 7168},
                    {448000, 7169, 9},
                    {448000, 17, 7169},
                    {.m = 448000,
                     .n = 7168,
                     .k = 256,
                     .dtype = DType::e4m3,
                     .scaling = Scaling::block,
                     .batch = 8,
                     .grouping = Grouping::contiguous}});
}

TEST_F(GpuMatmul, TakesBlockScalesThatDoNotDivideN) {
  std::vector<Problem> problems;
  for (const std::int64_t n : {576, 2112}) {
    for (const std::int64_t m : {1, 67, 4096}) {
      problems.push_back(
          {.m = m, .n = n, .k = 7168, .dtype = DType::e4m3, .scaling = Scaling::block});
    }
  }
  expect_all_right(problems);
}

TEST_F(GpuMatmul, TakesEmptyAndRaggedGroups) {
  const std::vector<std::int64_t> rows{162, 0, 2577, 446, 0, 83};
  for (const Scaling scaling : {Scaling::none, Scaling::block}) {
    Problem problem{.n = 1024,
                    .k = 512,
                    .dtype = scaling == Scaling::none ? DType::bf16 : DType::e4m3,
                    .scaling = scaling,
                    .batch = 6,
                    .grouping = Grouping::contiguous};
    for (const int alignment : {32, 128}) {
      gemm::Placement placement{.group_rows = pad_groups(rows, alignment).group_rows,
                                .group_alignment = alignment};
      problem.m = std::ssize(placement.group_rows);
      const Options options{.constraints = {.group_alignment = alignment}};
      EXPECT_EQ(fault_of(problem, placement, options), "");
      // Dropped tokens, among them each tile's first.
      for (std::int64_t row = 0; row < problem.m; ++row) {
        if (row % 32 == 0 || row % 7 == 3) placement.group_rows[row] = -1;
      }
      EXPECT_EQ(fault_of(problem, placement, options), "");
      for (const int no_group : {-1, 6}) {
        placement.group_rows.assign(problem.m, no_group);
        EXPECT_EQ(fault_of(problem, placement, options), "");
      }
    }
    problem.grouping = Grouping::masked;
    problem.m = 2600;
    problem.expected_m = 100;
    EXPECT_EQ(fault_of(problem, {.group_rows = {rows.begin(), rows.end()}}), "");
    EXPECT_EQ(fault_of(problem, {.group_rows = {0, 0, 0, 0, 0, 0}}), "");
    EXPECT_EQ(fault_of(problem, {.group_rows = {INT32_MAX, -1, 2601, INT32_MIN, 5, 2600}}), "");
  }
}

TEST_F(GpuMatmul, SplitsCountATailOfKOnce) {
  const Problem problem{.m = 5, .n = 72, .k = 8 * 64 + 8, .out_dtype = DType::f32};
  const auto ones = filled(problem.n * problem.k, bf16_one);
  const cuda::DeviceBuffer d(problem.m * problem.n * sizeof(float));
  const gemm::Call call =
      gemm::make_call(problem, {.a = ones.data(), .b = ones.data(), .d = d.data()});
  for (int split_k = 2; split_k <= 8; ++split_k) {
    d.fill(0xff);
    jit::Gpu::current().prepare(call.workload, {.swap_ab = true,
                                                .tile_m = 64,
                                                .tile_n = 8,
                                                .tile_k = 64,
                                                .stages = 2,
                                                .split_k = split_k,
                                                .store = StoreMethod::direct})(call, nullptr);
    EXPECT_THAT(d.to_vector<float>(), testing::Each(520.0F)) << split_k << " splits";
  }
}

TEST_F(GpuMatmul, AccumulatesInPlaceAndBroadcastsOverABatch) {
  const Problem problem{.m = 300, .n = 264, .k = 64, .batch = 3};
  const auto ones = filled(problem.m * problem.k, bf16_one);
  const auto d = filled(problem.batch * problem.m * problem.n, to_bf16(3));
  matmul(problem, {.a = ones.data(),
                   .b = ones.data(),
                   .d = d.data(),
                   .c = d.data(),
                   .alpha = 0.5F,
                   .beta = 2,
                   .a_batch_stride = 0,
                   .b_batch_stride = 0});
  EXPECT_THAT(d.to_vector<std::uint16_t>(), testing::Each(to_bf16(38)));
}

/// Each launch reads what the one before wrote, as A and as B in turn, and overwrites what that
/// read.
TEST_F(GpuMatmul, DependentLaunchesKeepStreamOrder) {
  constexpr std::int64_t size = 512;
  const auto ones = filled(size * size, bf16_one);
  const std::array values{filled(size * size, bf16_one), filled(size * size, bf16_one)};
  const Plan plan({size, size, size});
  const cuda::Stream stream;
  const cuda::Graph graph(stream.get(), [&] {
    for (int i = 0; i < 20; ++i) {
      Operands operands{.a = values[i % 2].data(),
                        .b = ones.data(),
                        .d = values[1 - i % 2].data(),
                        .alpha = 2.0F / size};
      operands.constant_b = i % 3 == 0;
      if (i % 3 == 1) std::swap(operands.a, operands.b);
      plan.run(operands, stream.get());
    }
  });
  for (int replay = 0; replay < 5; ++replay) graph.launch(stream.get());
  EXPECT_THAT(values[0].to_vector<std::uint16_t>(), testing::Each(to_bf16(0x1p100F)));
}

TEST_F(GpuMatmul, ReadsScalesThatThePreviousKernelWrote) {
  constexpr std::int64_t size = 256;
  constexpr std::int64_t long_k = 1 << 15;
  const auto ones = filled(size * long_k, bf16_one);
  const auto fp8_ones = filled<std::uint8_t>(size * size, 0x38);
  const cuda::DeviceBuffer scales(size * 8 * sizeof(float));
  const cuda::DeviceBuffer d(size * size * 2);
  const cuda::Stream stream;
  const Plan writer({.m = size, .n = 8, .k = long_k, .out_dtype = DType::f32});
  for (const Scaling scaling : {Scaling::tensor, Scaling::row, Scaling::block}) {
    const Problem problem{
        .m = size, .n = size, .k = size, .dtype = DType::e4m3, .scaling = scaling};
    const Plan reader(problem);
    const auto scales_of = [&](bool of_b) {
      const auto [rows, columns] = gemm::scale_shape(problem, of_b);
      return Scales{scales.data<float>(), rows, columns};
    };
    scales.fill(0xff);
    const cuda::Graph graph(stream.get(), [&] {
      writer.run({.a = ones.data(), .b = ones.data(), .d = scales.data(), .alpha = 2.0F / long_k},
                 stream.get());
      reader.run({.a = fp8_ones.data(),
                  .b = fp8_ones.data(),
                  .d = d.data(),
                  .a_scales = scales_of(false),
                  .b_scales = scales_of(true),
                  .constant_b = true},
                 stream.get());
    });
    graph.launch(stream.get());
    EXPECT_THAT(d.to_vector<std::uint16_t>(), testing::Each(to_bf16(4 * size)))
        << gemm::name_of(scaling);
  }
}

TEST_F(GpuMatmul, GraphHoldsAFirstCallAndOutlivesOtherShapes) {
  const Problem problem{.m = 37, .n = 1208, .k = 4104, .dtype = DType::f16};
  const Operands operands = testbed->lay_out(problem).front();
  const cuda::Stream stream;
  const cuda::Graph graph(
      stream.get(), [&] { matmul(problem, operands, stream.get()); }, cuda::CaptureMode::global);
  for (const std::int64_t m : {1, 16, 30})
    matmul({m, 1000, 4104, DType::f16}, operands, stream.get());
  EXPECT_EQ(
      testbed->check(problem, operands, stream.get(), [&] { graph.launch(stream.get()); }).fault,
      "");
}

TEST_F(GpuMatmul, ThreadsAndStreamsRunAtOnce) {
  const std::vector<Problem> problems{
      {16, 4096, 4096}, {2048, 4096, 1024}, {200, 256, 7168}, {1500, 3000, 512}};
  const cuda::ContextHandle context = cuda::current_context();
  const auto run = [&](std::size_t i) {
    const Problem& problem = problems[i % problems.size()];
    const cuda::ScopedContext scope(context);
    gemm::Testbed own;
    const cuda::Stream stream;
    const Operands operands = own.lay_out(problem).front();
    const auto launch = [&] {
      // The stream alone says which GPU is meant.
      const std::jthread caller([&] {
        for (int repeat = 0; repeat < 200; ++repeat) matmul(problem, operands, stream.get());
      });
    };
    EXPECT_EQ(own.check(problem, operands, stream.get(), launch).fault, "")
        << gemm::describe(problem);
  };
  parallel_for(8, run, 8);
}

TEST_F(GpuMatmul, FinishesWhileAnotherKernelHoldsSms) {
  constexpr const char* source = R"(extern "C" __global__ void hold(volatile int* released) {
    const long long start = clock64();
    while (*released == 0 && clock64() - start < 20000000000LL) {}
  })";
  constexpr unsigned shared_bytes = 200 << 10;
  const cuda::Kernel holder(cuda::compile({.source = source, .architecture = "sm_90a"}),
                            {.shared_bytes = shared_bytes});
  const cuda::DeviceBuffer released(sizeof(int));
  const cuda::Stream other;
  const cuda::Stream own;
  for (const Problem& problem : {Problem{4096, 4096, 1024}, Problem{16, 1024, 8192}}) {
    const Plan plan(problem);
    const Operands operands = testbed->lay_out(problem).front();
    released.fill(0);
    const auto run = [&] {
      holder.launch({.grid = {37}, .shared_bytes = shared_bytes, .stream = other.get()},
                    released.data());
      plan.run(operands, own.get());
      EXPECT_TRUE(own.wait_for(5));
      EXPECT_FALSE(other.wait_for(0));
      cuda::check(cuda::driver().memset_d8_async(released.data(), 1, sizeof(int), own.get()),
                  "releasing");
    };
    EXPECT_EQ(testbed->check(problem, operands, own.get(), run).fault, "");
  }
}

TEST_F(GpuMatmul, BatchInvariantRowsAreTheSameAtEveryM) {
  const Options options{.constraints = {.batch_invariant = true}};
  const std::vector<Problem> largest{
      {4096, 1280, 4104},
      {.m = 4096, .n = 2048, .k = 2050, .dtype = DType::tf32, .out_dtype = DType::bf16},
      {.m = 4096, .n = 2112, .k = 2048, .epilogue = {true, Activation::gelu, true}},
      {.m = 4096, .n = 576, .k = 2048, .dtype = DType::e4m3, .scaling = Scaling::block},
      {.m = 4096,
       .n = 2048,
       .k = 1024,
       .dtype = DType::e4m3,
       .epilogue = {.activation = Activation::swiglu},
       .scaling = Scaling::row}};
  const std::vector<std::int64_t> sizes{4096, 1, 13, 64, 200, 1000};
  std::vector<Problem> all;
  for (Problem problem : largest) {
    for (const std::int64_t m : sizes) all.push_back((problem.m = m, problem));
  }
  precompile(all, Device::local(), options.constraints);
  for (Problem problem : largest) {
    Operands operands = testbed->lay_out(problem).front();
    const cuda::DeviceBuffer d(problem.m * gemm::output_n(problem) * 2);
    operands.d = d.data();
    std::vector<std::uint16_t> whole;
    for (const std::int64_t m : sizes) {
      problem.m = m;
      if (problem.scaling != Scaling::none) operands.a_scales.rows = m;
      d.fill(0xff);
      matmul(problem, operands, nullptr, options);
      const std::vector<std::uint16_t> rows = d.to_vector<std::uint16_t>();
      if (whole.empty()) whole = rows;
      EXPECT_TRUE(
          std::equal(rows.begin(), rows.begin() + m * gemm::output_n(problem), whole.begin()))
          << gemm::describe(problem);
    }
  }
}

// The cache starts empty, and no earlier test compiles the next two problems' types and epilogues.

TEST_F(GpuMatmul, NeverCompilingUsesWhatWasPrecompiled) {
  Problem problem{.m = 104,
                  .n = 1024,
                  .k = 1024,
                  .dtype = DType::f16,
                  .a_layout = Layout::col,
                  .b_layout = Layout::row,
                  .epilogue = {.activation = Activation::silu},
                  .batch = 2};
  const Options never{.compile = Compile::never};
  EXPECT_THAT(error_of<Error>([&] { Plan(problem, never); }),
              testing::HasSubstr("tilewise precompile"));
  precompile_range({&problem, 1}, 1, 512);
  const std::uint64_t compiles = jit::compile_count();
  for (const std::int64_t m : {1, 8, 77, 104, 504, 3000}) {
    problem.m = m;
    EXPECT_EQ(fault_of(problem, {}, never), "") << m;
  }
  EXPECT_EQ(jit::compile_count(), compiles);
}

TEST_F(GpuMatmul, BackgroundCompileTakesOverFromCublasLt) {
  SKIP_UNLESS_AVAILABLE(cuda::lt::available(), "cuBLASLt");
  const Problem problem{.m = 200,
                        .n = 2048,
                        .k = 1024,
                        .dtype = DType::f16,
                        .a_layout = Layout::col,
                        .epilogue = {true, Activation::relu}};
  const Options background{.compile = Compile::background};
  EXPECT_EQ(Plan(problem, {.compile = Compile::never}).config(), std::nullopt);
  EXPECT_EQ(fault_of(problem, {}, {.compile = Compile::never}), "");
  const Stopwatch stopwatch;
  while (!Plan(problem, background).config() && stopwatch.seconds() < 60)
    ASSERT_EQ(fault_of(problem, {}, background), "");
  EXPECT_EQ(Plan(problem, background).config(), select(problem).config);
  EXPECT_EQ(fault_of(problem, {}, background), "");
}

TEST_F(GpuMatmul, CEntryPointIsColumnMajor) {
  constexpr int m = 24;
  constexpr int n = 9;
  constexpr int k = 16;
  constexpr int ld = 32;
  constexpr int bf16 = 14;
  std::vector<float> values(std::size_t{ld} * ld);
  std::vector<std::uint16_t> bits;
  for (std::size_t i = 0; i < values.size(); ++i)
    bits.push_back(to_bf16(values[i] = static_cast<float>(i * i % 7) - 3));
  const auto input = cuda::DeviceBuffer::copy_of(bits);
  const float alpha = 2;
  const float beta = -1;
  for (const int transposes : {0, 1, 2, 3}) {
    const int transpose_a = transposes % 2;
    const int transpose_b = transposes / 2;
    std::vector<float> expected = values;
    for (int i = 0; i < m * n; ++i) {
      float& element = expected[i % m + i / m * ld];
      element *= beta;
      for (int l = 0; l < k; ++l) {
        element += alpha * values[transpose_a != 0 ? l + i % m * ld : i % m + l * ld] *
                   values[transpose_b != 0 ? i / m + l * ld : l + i / m * ld];
      }
    }
    const auto c = cuda::DeviceBuffer::copy_of(values);
    ASSERT_EQ(tilewise_gemm_ex(nullptr, transpose_a, transpose_b, m, n, k, &alpha, input.data(),
                               bf16, ld, input.data(), bf16, ld, &beta, c.data(), 0, ld, 68, -1),
              0)
        << tilewise_last_error();
    EXPECT_EQ(c.to_vector<float>(), expected) << transposes;
  }
}

}  // namespace
}  // namespace tilewise::test
