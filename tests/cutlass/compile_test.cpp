#include <fmt/core.h>

#include "cuda/stream.hpp"
#include "ops/gemm/cutlass/emit.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/cutlass/toolchain.hpp"
#include "ops/gemm/fixture.hpp"
#include "ops/gemm/tables.hpp"
#include "store/read_results.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

using gemm::cutlass::Toolchain;

const ops::Family& cutlass_family() { return gemm::cutlass::family(); }

/// Between them, they take every branch of the emitter.
std::vector<ops::Job> branch_kernels() {
  const Table table = Table::read("tests/cutlass/branches.csv");
  const std::vector<ops::Task> tasks = gemm::operation().tasks_in(table);
  std::vector<ops::Job> jobs;
  for (const auto& listed : cutlass_family().candidates_in(table)) {
    jobs.push_back({tasks[jobs.size()], listed.kernel});
  }
  return jobs;
}

#define SKIP_WITHOUT_CUTLASS()    \
  try {                           \
    Toolchain::find();            \
  } catch (const Error& error) {  \
    GTEST_SKIP() << error.what(); \
  }

/// With an nvcc that copies its source, counts its runs, and refuses TF32.
class CutlassCache : public testing::Test {
 protected:
  std::unique_ptr<ops::Backend> backend(int patch = 5) const {
    folder.write("cutlass/include/cutlass/version.h",
                 fmt::format("#define CUTLASS_MAJOR 4\n#define CUTLASS_MINOR 3\n"
                             "#define CUTLASS_PATCH {}\n",
                             patch));
    return cutlass_family().backend();
  }
  std::size_t runs() const { return read_bytes(folder / "nvcc.runs").size(); }

  TempDir folder;
  ScopedVariable headers{"TILEWISE_CUTLASS", folder / "cutlass"};
  ScopedVariable cache{"TILEWISE_CACHE_DIR", folder / "cache"};
  ScopedVariable nvcc{"TILEWISE_NVCC", folder.write("nvcc", R"(#!/bin/sh
[ "$1" = --version ] && echo 'Cuda compilation tools, release 13.0, V13.0.88' && exit
printf x >>"$0.runs"
grep -q tfloat32 "$1" && echo 'kernels.cu(9): error: no TF32' >&2 && exit 1
cp "$1" "$3"
)",
                                                    {.executable = true, .durable = false})};
  std::vector<ops::Job> kernels = branch_kernels();
};

TEST_F(CutlassCache, CompilesEachBinaryOnceAndABadOneCostsOnlyItself) {
  const auto name = [&](std::size_t i) {
    return cutlass_family().binary(kernels[i].task, kernels[i].kernel);
  };
  EXPECT_EQ(name(0), name(1));
  EXPECT_THAT(compile_all(*backend(), kernels, 90, {.threads = 1}),
              testing::ElementsAre(testing::Pair(name(2), testing::HasSubstr("no TF32"))));
  EXPECT_EQ(runs(), 1 + 4 + 1);
  kernels.erase(kernels.begin() + 2);
  Problem taller = gemm::problem_of(kernels.back().task);
  taller.m *= 2;
  kernels.back().task = gemm::task_of({taller});
  compile_all(*backend(), kernels, 90);
  EXPECT_EQ(runs(), 6);
}

TEST_F(CutlassCache, ForgetsDamagedLibrariesAndThoseOfOtherVersions) {
  compile_all(*backend(), {kernels.data(), 1}, 90);
  EXPECT_EQ(backend()->versions(), "CUTLASS 4.3.5, nvcc 13.0");
  EXPECT_TRUE(backend()->has(kernels[0]));
  EXPECT_FALSE(backend(6)->has(kernels[0]));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "cache")) {
    if (entry.path().extension() == ".so") std::filesystem::resize_file(entry.path(), 100);
  }
  EXPECT_FALSE(backend()->has(kernels[0]));
  compile_all(*backend(), {kernels.data(), 1}, 90);
  EXPECT_TRUE(backend()->has(kernels[0]));
}

TEST_F(CutlassCache, RefusesOldHeaders) {
  folder.write("cutlass/cutlass/version.h", "#define CUTLASS_MAJOR 3\n");
  EXPECT_REJECTED(Toolchain::find(), "CUTLASS 4 or later");
}

// The only test without a GPU that runs the real nvcc, for about half a minute.
TEST(CutlassSource, CompilesAndHasTheEstimatedSharedMemory) {
  SKIP_WITHOUT_CUTLASS();
  const Toolchain toolchain = Toolchain::find();
  const ops::Job job = branch_kernels().at(4);
  const Problem& problem = gemm::problem_of(job.task);
  const gemm::cutlass::Candidate candidate = gemm::cutlass::candidate_of(job.kernel);
  const TempDir folder;
  folder.write(
      "up.cu",
      source_file(gemm::Workload::packed(problem), candidate, "up") +
          fmt::format("static_assert(up_detail::Kernel::SharedStorageSize == {});\n",
                      gemm::cutlass::resources_of(problem, candidate.config).shared_bytes));
  const RunResult result =
      run_process({{toolchain.nvcc, "-std=c++17", "-DNDEBUG", "-arch=sm_90a", "-cubin",
                    "--expt-relaxed-constexpr", "-I", toolchain.headers, "up.cu"},
                   {},
                   folder.path()});
  ASSERT_TRUE(result.succeeded()) << result.err.substr(0, 2000);
  EXPECT_THAT(read_bytes(folder / "up.cubin"), testing::HasSubstr("device_kernel"));
}

TEST(GpuCutlass, EveryBranchOfTheEmitterIsRight) {
  SKIP_WITHOUT_HOPPER();
  SKIP_WITHOUT_CUTLASS();
  const std::vector<ops::Job> kernels = branch_kernels();
  const std::unique_ptr<ops::Backend> backend = cutlass_family().backend();
  ASSERT_THAT(compile_all(*backend, kernels, 90), testing::IsEmpty());
  gemm::Fixture fixture;
  fixture.alpha = 0.5;
  const cuda::Stream stream;
  for (const auto& [task, kernel] : kernels) {
    fixture.lay_out(task, {});
    EXPECT_EQ(fixture.check(backend->load(kernel, fixture), stream.get(), 0x1p27), "")
        << task.describe();
  }
}

// The real nvcc, but the launch function first misbehaves on the GPU at three values of m.
constexpr std::string_view saboteur = R"sh(#!/bin/sh
if [ "$1" != --version ]; then
  sed -i -E \
    -e '1i __global__ void hang() { while (true) __nanosleep(1000); }' \
    -e '1i __global__ void poison(int* nowhere) { *nowhere = 1; }' \
    -e 's/^extern "C" int (\w+).*/& switch (static_cast<const \1_detail::Launch*>(launch)->m) { \
          case 136: hang<<<1, 1, 0, stream>>>(); break; \
          case 152: poison<<<1, 1, 0, stream>>>(nullptr); break; \
          case 168: return 0; }/' "$1"
fi
exec "$REAL_NVCC" "$@"
)sh";

TEST(GpuCutlass, CollectSurvivesAHangAndAPoisonedContextAndResumes) {
  SKIP_WITHOUT_HOPPER();
  SKIP_WITHOUT_CUTLASS();
  const TempDir folder;
  const Toolchain real = Toolchain::find();
  const std::map<std::string, std::string> environment{
      {"REAL_NVCC", real.nvcc},
      {"TILEWISE_NVCC", folder.write("nvcc", saboteur, {.executable = true, .durable = false})},
      {"TILEWISE_CUTLASS", real.headers},
      {"TILEWISE_CACHE_DIR", folder / "cache"},
      {"CUDA_VISIBLE_DEVICES", "0"}};
  folder.write("kernels.csv",
               "swap_ab,tile_m,tile_n,tile_k,stages,schedule\n0,64,32,64,4,pingpong\n");
  const auto collect_up_to = [&](int most_rows) {
    std::vector<std::string> arguments{"collect",     "--family", "cutlass", "--candidates",
                                       "kernels.csv", "--store",  "all.db",  "--timeout",
                                       "2",           "--format", "csv"};
    for (int m = 128; m <= most_rows; m += 8) arguments.push_back(fmt::format("{}x256x256", m));
    const RunResult result = run_tilewise(arguments, environment, folder.path());
    EXPECT_EQ(result.status.code, 0) << result.err;
    const Table counts = Table::parse(result.out, "stdout");
    return std::pair(counts.integer(0, counts.column("kept")),
                     counts.integer(0, counts.column("timed")));
  };
  EXPECT_THAT(collect_up_to(160), testing::Pair(0, 3));
  EXPECT_THAT(collect_up_to(176), testing::Pair(5, 1));

  std::map<std::int64_t, Status> statuses;
  for (const Results& results : read_all_results(folder / "all.db")) {
    statuses[results.experiment.problem.at("m").as_integer()] =
        results.records.at(0).measurement.status;
  }
  const std::map<std::int64_t, Status> expected{{128, Status::ok}, {136, Status::timeout},
                                                {144, Status::ok}, {152, Status::runtime_error},
                                                {160, Status::ok}, {168, Status::wrong_answer},
                                                {176, Status::ok}};
  EXPECT_EQ(statuses, expected);
}

}  // namespace
}  // namespace tilewise::test
