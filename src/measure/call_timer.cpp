#include "measure/call_timer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/stopwatch.hpp"

namespace tilewise::measure {
namespace {

// Only what happens so many times in a row is the call's doing, and not an interruption's.
constexpr int tries_to_be_sure = 3;
constexpr double least_hold_seconds = 100e-6;
// Waiting for an idle GPU takes microseconds, and no kernel takes under half of one.
constexpr double idle_wait_seconds = 40e-6;
constexpr double least_work_seconds = 0.3e-6;

}  // namespace

CallTimer::Span CallTimer::run_burst(const std::function<void()>& call, const CallTiming& timing,
                                     int calls, double hold_seconds) const {
  if (timing.cold_l2) timer_.flush_l2(timing.stream);
  const Stopwatch stopwatch;
  timer_.hold(timing.stream, hold_seconds);
  start_.record(timing.stream);
  for (int i = 0; i < calls; ++i) call();
  stop_.record(timing.stream);
  const double host_seconds = stopwatch.seconds();
  return {1e-6 * stop_.microseconds_since(start_), host_seconds};
}

void CallTimer::refuse_stray_work(const std::function<void()>& call,
                                  cuda::StreamHandle stream) const {
  for (int attempt = 0; attempt < tries_to_be_sure; ++attempt) {
    call();
    stop_.record(stream);
    cuda::check(cuda::driver().event_synchronize(stop_.get()), "work on the GPU");
    const Stopwatch rest;
    cuda::synchronize();
    if (rest.seconds() < idle_wait_seconds) return;
  }
  reject(
      "the function leaves work running on another stream than the one that is timed; make that "
      "stream current, or have the current one wait for it");
}

CallTimes CallTimer::time(const std::function<void()>& call, const CallTiming& timing) const {
  cuda::synchronize();
  refuse_stray_work(call, timing.stream);

  CallTimes times;
  double hold_seconds = least_hold_seconds;
  // The hold grows until it outlasts the host. It never does if the call waits for it.
  const auto burst_seconds = [&](int calls) {
    for (int attempt = 0; !times.includes_host; ++attempt) {
      const Span span = run_burst(call, timing, calls, hold_seconds);
      if (span.host_seconds < hold_seconds) return span.gpu_seconds;
      hold_seconds = 2 * span.host_seconds;
      times.includes_host = attempt == tries_to_be_sure;
    }
    return run_burst(call, timing, calls, 0).gpu_seconds;
  };
  const int filling = burst_launches(1e6 * burst_seconds(1));
  if (filling == most_burst_launches && !times.includes_host &&
      burst_seconds(filling) - burst_seconds(0) < filling * least_work_seconds) {
    reject("the function launches nothing on the current stream of the current GPU");
  }
  // All calls share their operands, so only the first of a burst would find the cache cold.
  const int calls = timing.cold_l2 ? 1 : filling;
  times.samples = sample_until_stable(timing.repetition, timing.cutoff_ms,
                                      [&] { return 1e3 * burst_seconds(calls) / calls; });
  return times;
}

}  // namespace tilewise::measure
