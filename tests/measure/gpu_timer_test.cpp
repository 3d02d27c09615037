#include "measure/gpu_timer.hpp"

#include <gmock/gmock.h>

#include "support/gpu.hpp"

namespace tilewise::measure {
namespace {

constexpr const char* idle_source = R"(
extern "C" __global__ void idle(long long cycles) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  asm volatile("griddepcontrol.wait;" ::: "memory");
})";

TEST(BurstLaunches, FillAboutAHundredMicroseconds) {
  EXPECT_EQ(burst_launches(0), 12);
  EXPECT_EQ(burst_launches(3), 12);
  EXPECT_EQ(burst_launches(25), 4);
  EXPECT_EQ(burst_launches(5000), 1);
}

TEST(TimerKernels, CompileForAmpereAndHopper) {
  SKIP_WITHOUT_NVRTC();
  for (const char* architecture : {"sm_80", "sm_90a"}) {
    EXPECT_THAT(cuda::compile(timer_kernels_request(architecture)).log,
                testing::AllOf(testing::HasSubstr("'flush_l2'"), testing::HasSubstr("'spacer'")));
  }
  EXPECT_EQ(cuda::compile({.source = idle_source, .architecture = "sm_90a"}).lowered_name, "idle");
}

/// A kernel of known length shows what the timer measures.
TEST(GpuTimer, TimesEachLaunchAndKeepsDependentLaunchEdges) {
  SKIP_WITHOUT_HOPPER();
  const GpuTimer timer;
  const cuda::Kernel idle(cuda::compile({.source = idle_source, .architecture = "sm_90a"}));
  const auto idling = [&](std::int64_t cycles, bool dependent) -> Launcher {
    return [&idle, cycles, dependent](cuda::StreamHandle stream, int /*index*/) {
      idle.launch({.stream = stream, .dependent = dependent}, cycles);
    };
  };
  const Burst bursts[] = {timer.capture_sized(idling(50000, false)),
                          timer.capture_sized(idling(500000, true)),
                          timer.capture(idling(50000, true), {.launches = 8}),
                          timer.capture(idling(50000, true), {.launches = 8, .spaced = true})};
  const std::vector<double> times = interleaved_medians(bursts, 7);
  const double plain = times[0];
  EXPECT_NEAR(times[1] / plain, 9, 2);
  EXPECT_LT(times[2], 0.7 * plain) << "dependent launches should overlap";
  EXPECT_GT(times[3], 0.9 * plain) << "spaced launches should not";
}

TEST(GpuTimer, GivesEachLaunchItsOwnIndex) {
  SKIP_WITHOUT_GPU();
  const GpuTimer timer;
  std::vector<int> indices;
  const Launcher record = [&](cuda::StreamHandle /*stream*/, int i) { indices.push_back(i); };
  EXPECT_GT(timer.capture(record, {.launches = 3, .spaced = true}).median(3), 0);
  timer.capture(record, {.launches = 1});
  EXPECT_THAT(indices, testing::ElementsAre(0, 1, 2, 3, 0));
}

}  // namespace
}  // namespace tilewise::measure
