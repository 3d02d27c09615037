// A collection's planner, compilers, timers and saver. scripts/test-threads adds the thread
// sanitizer.

#include "learn/collect/collection.hpp"
#include "learn/collect/timing_worker.hpp"
#include "ops/gemm/family.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

TEST(ThreadsOfACollection, GpusShareCompilersAndAStoreWhileKernelsFail) {
  const TempDir folder;
  const test::ScopedVariable worker("TILEWISE_WORKER",
                                    std::filesystem::absolute("tests/cli/stand_in_worker.py"));
  const test::ScopedVariable gpus("STAND_IN_GPUS", "G,G,G");
  const test::ScopedVariable faults("STAND_IN_FAULTS", "16:crash 48:compile_error");
  const WorkerPool pool(
      [](std::optional<int> gpu) { return measuring_job(gemm::sm90::family(), gpu.value_or(0)); },
      {});
  CollectOptions options{
      .plan = {.device = find_device("h100"), .kernels = 12}, .store = folder / "c.db", .jobs = 2};
  for (const std::int64_t m : {16, 48, 100, 200})
    options.problems.push_back(gemm::task_of(gemm::Workload::packed({m, 512, 1024})));

  const CollectSummary first = collect(pool, options);
  EXPECT_EQ(first.timed + first.failed, 48);
  EXPECT_GT(first.failed, 0);
  EXPECT_EQ(collect(pool, options).kept, 48);
}

}  // namespace
}  // namespace tilewise::learn
