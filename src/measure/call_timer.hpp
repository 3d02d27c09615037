#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "measure/gpu_timer.hpp"
#include "measure/sampling.hpp"

namespace tilewise::measure {

struct CallTiming {
  /// Where the call launches its work. Null is the legacy default stream.
  cuda::StreamHandle stream = nullptr;
  Repetition repetition;
  bool cold_l2 = false;
  /// See `Trial::cutoff_ms`.
  std::optional<double> cutoff_ms;
};

struct CallTimes {
  /// Milliseconds for one call.
  std::vector<double> samples;
  /// Whether the call waits for the GPU, so that its time on the host is in the samples too.
  bool includes_host = false;
};

/// Times the GPU's work for any call that launches some. Not all libraries can be captured in a
/// graph, so the stream is held up until the host has queued a whole burst. It belongs to the
/// context that is current when it is made.
class CallTimer {
 public:
  /// Throws InputError if the call leaves no work on the stream, or leaves some running elsewhere.
  CallTimes time(const std::function<void()>& call, const CallTiming& timing) const;

 private:
  struct Span {
    double gpu_seconds = 0;
    double host_seconds = 0;
  };

  Span run_burst(const std::function<void()>& call, const CallTiming& timing, int calls,
                 double hold_seconds) const;
  void refuse_stray_work(const std::function<void()>& call, cuda::StreamHandle stream) const;

  GpuTimer timer_;
  cuda::Event start_;
  cuda::Event stop_;
};

}  // namespace tilewise::measure
