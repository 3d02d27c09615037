// The GEMM API from many threads, on stub/stub.cpp. scripts/test-threads adds the thread sanitizer.

#include "tilewise/matmul.hpp"

#include <fmt/core.h>

#include <set>
#include <thread>

#include "base/shared_library.hpp"
#include "base/stopwatch.hpp"
#include "cuda/compile_cache.hpp"
#include "cuda/context.hpp"
#include "jit/embedded.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"
#include "support/support.hpp"
#include "threads/together.hpp"
#include "tilewise/attention.hpp"
#include "tilewise/blas.h"
#include "tilewise/norm.hpp"

namespace tilewise {
namespace {

using test::crowd;
using test::together;

class ThreadsOnStub : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    // Once it is loaded, the driver's name leads to it, even on a machine with a GPU.
    const auto file = executable_path().parent_path() / "stub/libcuda.so.1";
    const SharedLibrary stub = SharedLibrary::open(file).value();
    stub.bind(last_launch, "stub_last_launch");
    stub.bind(compiles, "stub_compiles");
    ::setenv("TILEWISE_NVRTC", file.c_str(), 1);
    ::setenv("TILEWISE_CUBLASLT", file.c_str(), 1);
    cuda::use_device(0);
    cuda::compile({.source = "first", .architecture = "sm_90a"});  // It counts as two.
    ::unsetenv("TILEWISE_CACHE_DIR");  // Its binaries must stay out of any real cache.
  }

  /// Each test takes another `epilogue`, so that it finds nothing compiled.
  static std::vector<Problem> problems_with(Epilogue epilogue) {
    std::vector<Problem> problems;
    for (const std::int64_t m : {1, 16, 48, 200, 1024, 4096}) {
      for (const std::int64_t n : {512, 8192}) {
        problems.push_back({.m = m, .n = n, .k = 4096, .epilogue = epilogue});
      }
    }
    return problems;
  }

  static std::string picked_kernel(const Problem& problem) {
    return gemm::native::kernel_name(
        gemm::native::binary_of(gemm::Workload::packed(problem), select(problem).config));
  }

  static int distinct_kernels(const std::vector<Problem>& problems) {
    std::set<std::string> names;
    for (const Problem& problem : problems) names.insert(picked_kernel(problem));
    return static_cast<int>(names.size());
  }

  static std::string kernel_run_for(const Problem& problem, Compile compile = Compile::wait) {
    matmul(problem, operands, nullptr, {.compile = compile});
    return last_launch();
  }

  alignas(256) static inline char memory[3][256];
  static inline const Operands operands{.a = memory[0], .b = memory[1], .d = memory[2]};
  static inline const char* (*last_launch)();
  static inline int (*compiles)();
};

TEST_F(ThreadsOnStub, SelectionGivesEachTheSameAnswer) {
  const std::vector<Problem> problems = problems_with({});
  std::vector<std::vector<Config>> picks(crowd);
  std::vector<std::string> explanations(crowd);
  together([&](int thread) {
    for (const Problem& problem : problems) {
      for (const Device& device : {Device::named("h100"), Device::named("a100"), Device::local()}) {
        picks[thread].push_back(select(problem, device).config);
        picks[thread].push_back(rank(problem, 3, device).back().config);
      }
    }
    explanations[thread] = explain(problems.front());
  });
  EXPECT_THAT(picks, testing::Each(picks.front()));
  EXPECT_THAT(explanations, testing::Each(explanations.front()));
}

TEST_F(ThreadsOnStub, EachKernelIsCompiledOnceAndRunsOnItsOwnGpu) {
  const std::vector<Problem> problems = problems_with({.activation = Activation::relu});
  const int before = compiles();
  together([&](int thread) {
    cuda::use_device(thread % 2);
    if (thread == 0) precompile(problems);
    for (std::size_t i = 0; i < 3 * problems.size(); ++i) {
      const Problem& problem = problems[(i + thread / 4) % problems.size()];
      EXPECT_EQ(kernel_run_for(problem), picked_kernel(problem));
    }
  });
  // `precompile` also compiles the default's kernels.
  EXPECT_EQ(compiles() - before, precompile(problems));
  EXPECT_GE(compiles() - before, distinct_kernels(problems));
}

TEST_F(ThreadsOnStub, ByDefaultAFormTakesAHandfulOfCompiles) {
  const int before = compiles();
  together([&](int thread) {
    cuda::use_device(thread % 2);
    for (std::int64_t m = 1 + thread; m < 9000; m += 1 + m / 4) {
      for (const std::int64_t n : {512, 4096, 28672}) {
        matmul({.m = m, .n = n, .k = 4096, .out_dtype = DType::f16}, operands);
      }
    }
  });
  EXPECT_THAT(compiles() - before, testing::AllOf(testing::Gt(1), testing::Le(8)));
}

bool is_built_in(DType dtype) {
  const std::string start = fmt::format("tilewise_{}_", gemm::name_of(dtype));
  return std::ranges::any_of(jit::embedded_kernels(),
                             [&](const auto& kernel) { return kernel.first.starts_with(start); });
}

/// Loading a module later would wait for the GPU.
TEST_F(ThreadsOnStub, StartUpLoadsEveryBuiltInKernel) {
  if (jit::embedded_kernels().empty()) GTEST_SKIP() << "no kernels are built in";
  cuda::use_device(0);
  for (const auto& [name, module] : jit::embedded_kernels())
    ASSERT_NE(jit::Gpu::current().load(std::string(name), jit::Reach::loaded, {}), nullptr) << name;
}

TEST_F(ThreadsOnStub, ByDefaultTheUsualFormsTakeNoCompile) {
  if (!is_built_in(DType::bf16) || !is_built_in(DType::f16))
    GTEST_SKIP() << "the 16-bit types are not built in";
  const int before = compiles();
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (std::int64_t m = 1; m < 9000; m += 1 + m / 4) {
      for (const std::int64_t size : {1000, 4096, 4099}) {
        matmul({.m = m, .n = size, .k = 4096, .dtype = dtype}, operands);
        matmul({.m = m, .n = 777, .k = size, .dtype = dtype}, operands);
      }
      matmul({.m = m, .n = 512, .k = 4096, .dtype = dtype, .b_layout = Layout::row}, operands);
      matmul({4096, 512, m, dtype, Layout::col, Layout::row}, operands);
    }
  }
  EXPECT_EQ(compiles(), before);
}

TEST_F(ThreadsOnStub, NorDoScaledFp8NormsAndAttention) {
  if (!is_built_in(DType::e4m3)) GTEST_SKIP() << "E4M3 is not built in";
  const int before = compiles();
  Operands scaled = operands;
  scaled.a_scales = scaled.b_scales = {static_cast<const float*>(operands.a)};
  void* const memory = operands.d;
  for (std::int64_t m = 1; m < 9000; m += 1 + m / 4) {
    matmul({.m = m, .n = 1024, .k = 4096, .dtype = DType::e4m3, .scaling = Scaling::tensor},
           scaled);
    normalize({m, 4096}, {memory, memory});
    decode_attention({m, 9000 - m, 32, 8}, {{memory}, {memory, memory, 9000}, {}, memory});
  }
  EXPECT_EQ(compiles(), before);
}

TEST_F(ThreadsOnStub, ByDefaultTheCacheReplacesOnlyKernelsThatSumAlike) {
  const std::vector<Problem> problems = problems_with({.bias = true, .residual = true});
  std::vector<Config> cold;
  for (const Problem& problem : problems) cold.push_back(Plan(problem).config().value());
  int replaced = 0;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const Plan free(problems[i], {.compile = Compile::wait});
    // Another request for the same problem, so that its route is found afresh.
    const Config warm = Plan(problems[i], {.constraints = {.use_tuned = false}}).config().value();
    if (warm == cold[i]) continue;
    ++replaced;
    EXPECT_EQ(warm, free.config());
    EXPECT_EQ(std::pair(cold[i].split_k, warm.split_k), std::pair(1, 1));
  }
  EXPECT_GT(replaced, 0);
}

TEST_F(ThreadsOnStub, BackgroundCompilesReplaceTheStandIns) {
  // cuBLASLt can stand in for the first epilogue, and only our own kernels for the second.
  for (const Activation activation : {Activation::gelu, Activation::silu}) {
    const std::vector<Problem> problems = problems_with({.activation = activation});
    std::atomic<int> stand_ins = 0;
    together([&](int thread) {
      cuda::use_device(thread % 2);
      const Stopwatch stopwatch;
      for (const Problem& problem : problems) {
        while (kernel_run_for(problem, Compile::background) != picked_kernel(problem)) {
          ASSERT_LT(stopwatch.seconds(), 300);
          stand_ins.fetch_add(1, std::memory_order_relaxed);
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
      }
    });
    EXPECT_GT(stand_ins, 0);
  }
}

TEST_F(ThreadsOnStub, OnePlanServesEveryThreadAndGpu) {
  const Problem problem{.m = 300, .n = 1024, .k = 512, .dtype = DType::f16};
  const Plan plan(problem, {.compile = Compile::wait});
  together([&](int thread) {
    const int gpu = thread % 3;
    cuda::use_device(gpu);
    for (int i = 0; i < 50; ++i) {
      plan.run(operands);
      EXPECT_EQ(last_launch(), gpu == 2 ? "cuBLASLt" : picked_kernel(problem));
    }
  });
  cuda::use_device(0);
}

TEST_F(ThreadsOnStub, EachCallerOfTheCEntryPointGetsItsOwnError) {
  together([&](int thread) {
    constexpr int bf16 = 14;
    constexpr int compute_32f = 68;
    constexpr int real_32f = 0;
    const float one = 1;
    const auto multiply = [&](int lda) {
      return tilewise_gemm_ex(nullptr, 0, 0, 64, 64, 64, &one, memory[0], bf16, lda, memory[1],
                              bf16, 64, &one, memory[2], bf16, 64,
                              thread % 2 == 0 ? compute_32f : real_32f, 0);
    };
    EXPECT_NE(multiply(41 + thread), 0);
    EXPECT_EQ(multiply(64), 0);
    EXPECT_THAT(tilewise_last_error(), testing::HasSubstr(std::to_string(41 + thread)));
  });
}

TEST_F(ThreadsOnStub, OneCacheGivesEachItsKernel) {
  const TempDir folder;
  const cuda::CompileCache cache(folder.path());
  const int before = compiles();
  together([&](int thread) {
    for (int i = 0; i < 20; ++i) {
      const std::string source = fmt::format("kernel {}", (i + thread) % 10);
      const cuda::CompileRequest request{.source = source, .architecture = "sm_90a"};
      EXPECT_EQ(cache.get(request).cubin, source);
      EXPECT_TRUE(cache.find(request));
    }
  });
  EXPECT_EQ(compiles() - before, 10);
}

}  // namespace
}  // namespace tilewise
