#include "ops/gemm/call.hpp"

#include <array>

#include "base/parallel.hpp"
#include "ops/gemm/native/source.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"
#include "tilewise/blas.h"
#include "tilewise/matmul.hpp"

namespace tilewise::gemm {
namespace {

// Calls are only checked here, so host memory stands in for the device's.
alignas(256) std::array<float, 64> host_memory;

Operands host_operands() {
  return {.a = host_memory.data(), .b = host_memory.data(), .d = host_memory.data()};
}

Call call_with(const Problem& problem, void (*change)(Operands&)) {
  Operands operands = host_operands();
  change(operands);
  return make_call(problem, operands);
}

TEST(Call, APackedVectorIsALineAlongKInEitherLayout) {
  const Problem across{
      .m = 1, .n = 1, .k = 32, .a_layout = Layout::col, .b_layout = Layout::row, .batch = 2};
  const Problem along{.m = 1, .n = 1, .k = 32, .batch = 2};
  for (const Call& call : {make_call(across, host_operands()),
                           call_with(across, [](Operands& o) { o.lda = o.ldb = 1; })}) {
    EXPECT_EQ(call.workload, gemm::Workload::packed(along));
    EXPECT_EQ(call.workload, gemm::Workload::packed(across));
    EXPECT_EQ(call.params.a.stride, 32);
    EXPECT_EQ(call.params.b.batch_stride, 32);
  }
  const Call strided = call_with(across, [](Operands& o) { o.lda = 8; });
  EXPECT_EQ(strided.workload.problem.a_layout, Layout::col);
  EXPECT_EQ(strided.params.a.stride, 8);
  EXPECT_EQ(strided.params.a.batch_stride, 8 * 32);
}

TEST(Call, AlignmentFollowsPointersAndStrides) {
  const Problem problem{.m = 4, .n = 16, .k = 32, .batch = 2};
  const auto alignments = [&](void (*change)(Operands&)) {
    const gemm::Workload workload = call_with(problem, change).workload;
    return std::pair(workload.aligned_inputs(), workload.aligned_output);
  };
  EXPECT_EQ(make_call(problem, host_operands()).workload, gemm::Workload::packed(problem));
  EXPECT_EQ(alignments([](Operands& o) { o.lda = 40; }), std::pair(true, true));
  EXPECT_EQ(alignments([](Operands& o) { o.ldb = 33; }), std::pair(false, true));
  EXPECT_EQ(alignments([](Operands& o) { o.a = &host_memory[1]; }), std::pair(false, true));
  EXPECT_EQ(alignments([](Operands& o) { o.d_batch_stride = 68; }), std::pair(true, false));
  EXPECT_EQ(alignments([](Operands& o) { o.c = &host_memory[1]; }), std::pair(true, true));
  EXPECT_EQ(alignments([](Operands& o) { o.c = &host_memory[1], o.beta = 1; }),
            std::pair(true, false));
}

TEST(Call, FaultsNameTheOperand) {
  const Problem plain{4, 16, 32};
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.b = nullptr; }), "B is null");
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.beta = 1; }), "C is null");
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.lda = 31; }),
                  "A's leading dimension is 31; expected at least 32");
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.ldd = -16; }),
                  "D's leading dimension is -16");
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.a = static_cast<const char*>(o.a) + 1; }),
                  "not a multiple");
  EXPECT_REJECTED(call_with(plain, [](Operands& o) { o.bias = o.a; }), "set epilogue.bias");
  EXPECT_REJECTED(
      call_with({.m = 4, .n = 16, .k = 32, .batch = 2}, [](Operands& o) { o.d_batch_stride = 0; }),
      "overlap");
  EXPECT_REJECTED(
      make_call({.m = 128, .n = 8, .k = 8, .grouping = Grouping::contiguous}, host_operands()),
      "group_rows is null");
  const Problem scaled{
      .m = 5, .n = 576, .k = 7168, .dtype = DType::e4m3, .scaling = Scaling::block};
  EXPECT_REJECTED(call_with(scaled,
                            [](Operands& o) {
                              o.a_scales = {host_memory.data(), 5, 56},
                              o.b_scales = {host_memory.data(), 4, 56};
                            }),
                  "b_scales is 4 x 56; expected 5 x 56");
}

TEST(Call, EmptyProblemsNeedNeitherOperandsNorAGpu) {
  EXPECT_NO_THROW(matmul({0, 16, 32}, {}));
  EXPECT_NO_THROW(Plan({16, 0, 32}).run({}));
  EXPECT_EQ(Plan({16, 0, 32}).config(), std::nullopt);
  EXPECT_EQ(make_call({4, 16, 0}, {.d = host_memory.data()}).params.k, 0);
}

TEST(PadGroups, StartsEachGroupOnTheAlignment) {
  const PaddedGroups groups = pad_groups(std::array<std::int64_t, 4>{3, 0, 8, 9}, 8);
  EXPECT_THAT(groups.first_rows, testing::ElementsAre(0, 8, 8, 16));
  EXPECT_THAT(groups.group_rows,
              testing::ElementsAre(0, 0, 0, -1, -1, -1, -1, -1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3,
                                   3, 3, 3, 3, 3, -1, -1, -1, -1, -1, -1, -1));
  EXPECT_REJECTED(pad_groups(std::array<std::int64_t, 2>{1, -2}), "group 1 has -2 rows");
}

TEST(CEntryPoint, ReturnsCublasStatuses) {
  const float one = 1;
  const auto call = [&](int m, int lda, int type) {
    return tilewise_gemm_ex(nullptr, 0, 0, m, 8, 8, &one, host_memory.data(), type, lda,
                            host_memory.data(), type, 8, &one, host_memory.data(), type, 8, 68, -1);
  };
  EXPECT_EQ(call(0, 8, 14), 0);
  EXPECT_EQ(call(8, 7, 14), 7);
  EXPECT_STREQ(tilewise_last_error(), "lda is 7; expected at least 8");
  EXPECT_EQ(call(8, 8, 0), 15);
}

TEST(SelectApi, RemembersPicksByDeviceAndConstraints) {
  const Problem problem{300, 5120, 2048};
  const Device h100 = Device::named("h100");
  const Pick first = select(problem, h100);
  EXPECT_EQ(select(problem, Device::named("a100")).config.schedule, Schedule::portable);
  EXPECT_GT(select(problem, h100, {.sms = 16}).predicted_us, 2 * first.predicted_us);
  parallel_for(4, [&](std::size_t) { EXPECT_EQ(select(problem, h100).config, first.config); }, 4);
  EXPECT_EQ(rank(problem, 5, h100).front().config, first.config);
}

TEST(Kernels, PicksOfEachKindCompileWithoutSpillsOrWarnings) {
  SKIP_WITHOUT_NVRTC();
  const std::vector<Problem> problems{{16, 1024, 8192},
                                      {4096, 4096, 4096, DType::f16, Layout::col, Layout::row},
                                      {35, 1023, 515},
                                      {1500, 4000, 3000, DType::bf16, Layout::col},
                                      {35, 1023, 0},
                                      {.m = 2000,
                                       .n = 4096,
                                       .k = 512,
                                       .dtype = DType::tf32,
                                       .epilogue = {true, Activation::gelu, true}},
                                      {.m = 4096,
                                       .n = 4096,
                                       .k = 2048,
                                       .dtype = DType::e4m3,
                                       .scaling = Scaling::block,
                                       .batch = 8,
                                       .grouping = Grouping::contiguous},
                                      {.m = 512,
                                       .n = 4096,
                                       .k = 2048,
                                       .epilogue = {.activation = Activation::swiglu},
                                       .batch = 8,
                                       .grouping = Grouping::masked,
                                       .expected_m = 20}};
  parallel_for(problems.size(), [&](std::size_t i) {
    const auto binary = gemm::native::binary_of(gemm::Workload::packed(problems[i]),
                                                select(problems[i], Device::named("h100")).config);
    const cuda::CompiledKernel compiled = cuda::compile(
        gemm::native::compile_request(binary, binary.family == &gemm::mma::family() ? 80 : 90));
    EXPECT_EQ(compiled.resources.spill_bytes, 0) << compiled.lowered_name;
    EXPECT_THAT(compiled.log, testing::Not(testing::ContainsRegex("warning|Performance Loss")));
  });
  for (const char* name : {"check", "calibrate"})
    EXPECT_NE(cuda::compile(gemm::native::support_request(name, "sm_80")).cubin, "");
}

}  // namespace
}  // namespace tilewise::gemm
