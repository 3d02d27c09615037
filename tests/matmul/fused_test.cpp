// Norms and attention: every kernel of their families, and the public calls.

#include <fmt/core.h>

#include <set>

#include "cuda/buffer.hpp"
#include "cuda/compile_cache.hpp"
#include "jit/fused.hpp"
#include "jit/precompile.hpp"
#include "matmul/harness.hpp"

namespace tilewise::test {
namespace {

/// Some of each task's legal kernels, at random. Returns the binaries that ran.
std::set<std::string> expect_right_on(const ops::SmallFamily& family,
                                      const std::vector<ops::Task>& tasks) {
  const auto backend = jit::backend_for(family);
  const auto fixture = family.facts.operation.fixture();
  Random random(1);
  std::set<std::string> binaries;
  for (const ops::Task& task : tasks) {
    fixture->lay_out(task, {});
    std::vector<ops::Rated> all = family.prospects(task, jit::Gpu::current().device(), random);
    random.shuffle(all);
    all.resize(std::min<std::size_t>(all.size(), 6));
    for (const ops::Rated& one : all) {
      EXPECT_EQ(fixture->check(backend->load(one.kernel, *fixture), nullptr, 0x1p20), "")
          << task.describe() << " by " << family.describe(one.kernel);
      binaries.insert(family.binary(task, one.kernel));
    }
  }
  return binaries;
}

TEST(GpuFused, EveryNormKernelIsRight) {
  SKIP_WITHOUT_HOPPER();
  Random random(2);
  std::vector<ops::Task> tasks;
  for (int i = 0; i < 60; ++i) {
    tasks.push_back(norm::task_of(
        {{ops::draw_size(random, 1, 500, {1}), ops::draw_size(random, 8, 16384, {8}),
          i % 2 == 0 ? DType::bf16 : DType::f16, random.chance(0.5), random.chance(0.5)}}));
  }
  // Those that quantise are compared with these in quantize_test.cpp.
  const auto plain = std::ranges::count(norm::family().binaries(), false, [](const ops::Job& job) {
    return job.task.as<norm::Workload>().quantizes;
  });
  EXPECT_EQ(std::ssize(expect_right_on(norm::family(), tasks)), plain);
}

TEST(GpuFused, EveryAttentionKernelIsRight) {
  SKIP_WITHOUT_HOPPER();
  Random random(3);
  std::vector<ops::Task> tasks;
  for (int i = 0; i < 120; ++i) {
    const std::int64_t kv_heads = ops::draw_size(random, 1, 4, {1});
    tasks.push_back(attention::task_of(
        {{ops::draw_size(random, 1, 6, {1}), ops::draw_size(random, 1, 20'000, {1}) - 1,
          kv_heads * ops::draw_size(random, 1, 20, {1}), kv_heads, 64 << i % 3,
          ops::draw_size(random, 1, 8, {1}), i % 2 == 0 ? DType::bf16 : DType::f16}}));
  }
  EXPECT_EQ(expect_right_on(attention::family(), tasks).size(),
            attention::family().binaries().size());
}

TEST(GpuFused, ThePublicCallsRunWithPackedOperandsAndNoWorkspace) {
  SKIP_WITHOUT_HOPPER();
  constexpr std::uint16_t one = 0x3f80;
  constexpr std::uint16_t two = 0x4000;
  constexpr std::size_t context = 30'000;
  const auto twos = cuda::DeviceBuffer::copy_of(std::vector(context * 64, two));
  const cuda::DeviceBuffer out(256);

  decode_attention({1, context, 2, 1, 64}, {.q = {twos.data()},
                                            .cache = {twos.data(), twos.data(), context},
                                            .lengths = {.of_all = context},
                                            .out = out.data()});
  EXPECT_THAT(out.to_vector<std::uint16_t>(), testing::Each(two));
  normalize({2, 64}, {.x = out.data(), .y = out.data()});
  EXPECT_THAT(out.to_vector<std::uint16_t>(), testing::Each(one));

  EXPECT_REJECTED(normalize({2, 60}, {out.data(), out.data()}), "a multiple of 8");
  EXPECT_REJECTED(normalize({1, 64}, {out.data<char>() + 2, out.data()}), "start on 16 bytes");
  EXPECT_REJECTED(decode_attention({1, 1, 3, 2}, {}), "a multiple of kv_heads");
  EXPECT_REJECTED(decode_attention({1, 1, 2, 2}, {}), "is null");
}

TEST(Fused, TheLargestKernelsCompileWithoutSpills) {
  if (!cuda::has_nvrtc()) GTEST_SKIP() << "needs NVRTC";
  for (const ops::SmallFamily* family : {&norm::family(), &attention::family()}) {
    const std::vector<ops::Job> all = family->binaries();
    for (const ops::Job& job : std::span(all).last(3)) {
      EXPECT_EQ(cuda::compile_cache().get(family->request(job)).resources.spill_bytes, 0)
          << family->binary(job.task, job.kernel);
    }
  }
}

}  // namespace
}  // namespace tilewise::test
