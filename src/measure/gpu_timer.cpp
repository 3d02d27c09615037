#include "measure/gpu_timer.hpp"

#include <algorithm>
#include <cmath>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/ranges.hpp"
#include "cuda/compile_cache.hpp"
#include "measure/sampling.hpp"

namespace tilewise {

std::span<const EmbeddedFile> timer_kernels();

namespace measure {
namespace {

constexpr double burst_microseconds = 100;
constexpr unsigned timer_block_threads = 256;
constexpr unsigned flush_blocks_per_sm = 8;

unsigned current_device_attribute(cuda::DeviceAttribute attribute) {
  return cuda::device_attribute(cuda::current_device(), attribute);
}

}  // namespace

int burst_launches(double microseconds_each) {
  const double fitting = microseconds_each > 0 ? burst_microseconds / microseconds_each : HUGE_VAL;
  return static_cast<int>(std::clamp<double>(std::round(fitting), 1, most_burst_launches));
}

cuda::CompileRequest timer_kernels_request(const std::string& architecture) {
  const EmbeddedFile& file = timer_kernels().front();
  return {.name = std::string(file.name),
          .source = std::string(file.content),
          .architecture = architecture};
}

GpuTimer::GpuTimer()
    : GpuTimer(cuda::compile_cache().get(
          timer_kernels_request(cuda::device_architecture(cuda::current_device())))) {}

GpuTimer::GpuTimer(const cuda::CompiledKernel& module)
    : flush_(module.cubin, "flush_l2"),
      spacer_(module.cubin, "spacer"),
      hold_(module.cubin, "hold"),
      flush_blocks_(flush_blocks_per_sm *
                    current_device_attribute(cuda::DeviceAttribute::multiprocessor_count)),
      zeros_(std::size_t{2} * current_device_attribute(cuda::DeviceAttribute::l2_cache_size)),
      counters_(timer_block_threads * sizeof(unsigned)) {
  zeros_.fill(0);
  counters_.fill(0);
}

void GpuTimer::flush_l2(cuda::StreamHandle stream) const {
  const std::uint64_t vectors = zeros_.size() / 16;
  flush_.launch({.grid = {flush_blocks_}, .block = {timer_block_threads}, .stream = stream},
                zeros_.data(), vectors, counters_.data());
}

void GpuTimer::hold(cuda::StreamHandle stream, double seconds) const {
  hold_.launch({.stream = stream}, static_cast<std::uint64_t>(1e9 * seconds));
}

Burst GpuTimer::capture(const Launcher& launch, const BurstOptions& options) const {
  if (options.launches < 1) reject("a burst needs at least 1 launch, not {}", options.launches);
  const cuda::StreamHandle stream = stream_.get();
  int index = 0;
  const auto launch_next = [&] {
    launch(stream, index++);
    if (!options.spaced) return;
    spacer_.launch({.block = {timer_block_threads}, .stream = stream}, counters_.data());
  };
  const auto enqueue = [&] {
    if (options.cold_l2) flush_l2(stream);
    if (options.launches > 1) launch_next();
    start_.record(stream);
    // Nothing comes between these, so dependent launches become programmatic edges of the graph.
    for (int i = 0; i < options.launches; ++i) launch_next();
    stop_.record(stream);
  };
  // Relaxed, because libraries load their kernels at the first launch.
  return {*this, cuda::Graph(stream, enqueue, cuda::CaptureMode::relaxed), options.launches};
}

Burst GpuTimer::capture_sized(const Launcher& launch, BurstOptions options) const {
  options.launches = 1;
  Burst single = capture(launch, options);
  // A kernel's first run also fetches its code, which matters only if it is short.
  double microseconds = single.replay();
  if (microseconds < 10 * burst_microseconds) microseconds = single.replay();
  options.launches = burst_launches(microseconds);
  if (options.launches == 1) return single;
  return capture(launch, options);
}

double Burst::replay() const {
  const cuda::ScopedContext scope(timer_->flush_.context());
  graph_.launch(timer_->stream_.get());
  timer_->stream_.synchronize();
  return timer_->stop_.microseconds_since(timer_->start_) / launches_;
}

double Burst::median(int replays) const { return interleaved_medians({this, 1}, replays).front(); }

std::vector<double> interleaved_medians(std::span<const Burst> bursts, int rounds) {
  if (rounds < 1) reject("a timing needs at least 1 replay, not {}", rounds);
  std::vector<std::vector<double>> times(bursts.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < bursts.size(); ++i) times[i].push_back(bursts[i].replay());
  }
  return transformed(times, [](const auto& replays) { return estimate_median(replays).median; });
}

}  // namespace measure
}  // namespace tilewise
