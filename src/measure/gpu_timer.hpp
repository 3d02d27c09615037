#pragma once

#include <functional>
#include <span>
#include <vector>

#include "cuda/buffer.hpp"
#include "cuda/kernel.hpp"
#include "cuda/stream.hpp"

namespace tilewise::measure {

/// Puts one launch on the stream, without waiting or allocating. `index` counts a burst's launches
/// from 0, the untimed one included, so that each can be given fresh operands.
using Launcher = std::function<void(cuda::StreamHandle stream, int index)>;

constexpr int most_burst_launches = 12;

struct BurstOptions {
  /// How many launches are timed. Several are led by one more, which is not.
  int launches = 1;
  /// Whether each replay starts by emptying L2.
  bool cold_l2 = true;
  /// Whether a small ordinary kernel follows each launch, which keeps dependent launches from
  /// overlapping. Its time is counted; a burst whose launcher does nothing gives that time alone.
  bool spaced = false;
};

/// How many launches of this length fill about 100 µs: 1 to `most_burst_launches`.
int burst_launches(double microseconds_each);

class GpuTimer;

/// Launches captured between two events, to be timed again and again. It must not outlive its
/// timer, or the kernels and memory that it uses.
class Burst {
 public:
  /// Replays once, and returns the microseconds per launch.
  double replay() const;
  /// The median of several replays.
  double median(int replays) const;

 private:
  friend class GpuTimer;
  Burst(const GpuTimer& timer, cuda::Graph graph, int launches)
      : timer_(&timer), graph_(std::move(graph)), launches_(launches) {}

  const GpuTimer* timer_;
  cuda::Graph graph_;
  int launches_;
};

/// Times kernels in short bursts from a CUDA graph, so that neither the host's launch cost nor the
/// clock's fall under sustained load counts. It belongs to the context that is current when it is
/// made, and to one thread at a time. Make one and keep it: it holds a buffer twice the size of L2.
class GpuTimer {
 public:
  GpuTimer();
  GpuTimer(const GpuTimer&) = delete;
  GpuTimer& operator=(const GpuTimer&) = delete;
  ~GpuTimer() = default;

  /// Where the bursts run. It doesn't wait for other streams.
  const cuda::Stream& stream() const { return stream_; }

  /// Calls `launch` for each launch of a burst. Nothing runs yet.
  Burst capture(const Launcher& launch, const BurstOptions& options = {}) const;

  /// As `capture`, but first times one launch to choose `options.launches`.
  Burst capture_sized(const Launcher& launch, BurstOptions options = {}) const;

  // For work on another stream.
  void flush_l2(cuda::StreamHandle stream) const;
  void hold(cuda::StreamHandle stream, double seconds) const;

 private:
  friend class Burst;
  explicit GpuTimer(const cuda::CompiledKernel& module);

  cuda::Kernel flush_;
  cuda::Kernel spacer_;
  cuda::Kernel hold_;
  unsigned flush_blocks_;
  cuda::DeviceBuffer zeros_;
  cuda::DeviceBuffer counters_;
  cuda::Stream stream_;
  cuda::Event start_;
  cuda::Event stop_;
};

/// Each burst's median over `rounds` rounds, in which all take turns, so that drift hits all alike.
std::vector<double> interleaved_medians(std::span<const Burst> bursts, int rounds);

/// The timer's own kernels, for filling a cache ahead of time.
cuda::CompileRequest timer_kernels_request(const std::string& architecture);

}  // namespace tilewise::measure
