#include "bench/calibrate.hpp"

#include "base/math.hpp"
#include "jit/gpu.hpp"
#include "measure/gpu_timer.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/testbed.hpp"
#include "tilewise/matmul.hpp"

namespace tilewise::bench {
namespace {

constexpr int replays = 7;
constexpr unsigned gibibyte = 1U << 30;

class MemoryProbe {
 public:
  MemoryProbe(const std::string& cubin, const measure::GpuTimer& timer,
              const DeviceDescription& device)
      : timer_(timer),
        read_all_(cubin, "read_all"),
        chase_(cubin, "chase"),
        blocks_(8 * device.sms) {
    zeros_.fill(0);
  }

  double gb_per_s(unsigned bytes, unsigned passes) const {
    const unsigned sweep = 4 * blocks_ * threads;
    const unsigned vectors = std::max(bytes / 16 / sweep, 1U) * sweep;
    const double microseconds = time(false, [&](cuda::StreamHandle stream, int) {
      read_all_.launch({.grid = {blocks_}, .block = {threads}, .stream = stream}, zeros_.data(),
                       vectors, passes, sink_.data());
    });
    return 16e-3 * vectors * passes / microseconds;
  }

  /// The difference of two chains leaves the launch out. Neither comes back to a line.
  double latency_ns(bool from_dram) const {
    constexpr unsigned lines = 1 << 13;
    constexpr unsigned loads = 1000;
    const auto chain = [&](unsigned length) {
      return time(from_dram, [&](cuda::StreamHandle stream, int) {
        chase_.launch({.stream = stream}, zeros_.data(), lines, length, sink_.data());
      });
    };
    return 1e3 * (chain(2 * loads) - chain(loads)) / loads;
  }

 private:
  static constexpr unsigned threads = 256;

  double time(bool cold_l2, const measure::Launcher& launch) const {
    return timer_.capture(launch, {.cold_l2 = cold_l2}).median(replays);
  }

  const measure::GpuTimer& timer_;
  cuda::Kernel read_all_;
  cuda::Kernel chase_;
  unsigned blocks_;
  cuda::DeviceBuffer zeros_{gibibyte};
  cuda::DeviceBuffer sink_{sizeof(unsigned)};
};

double tensor_tflops(const measure::GpuTimer& timer, jit::Gpu& gpu) {
  // Whole waves of one large tile, so that only the tensor cores and the power limit count.
  const Problem problem{.m = 4096, .n = 64 * round_up(gpu.device().sms, 4), .k = 4096};
  gemm::Testbed testbed;
  const Operands operands = testbed.lay_out(problem).front();
  // On Hopper that is our own kernel, and elsewhere cuBLASLt's.
  const Plan plan(problem, {.constraints = {.use_tuned = false}});
  const auto launch = [&](cuda::StreamHandle stream, int) { plan.run(operands, stream); };
  return 1e-6 * gemm::operations(problem) / timer.capture(launch).median(replays);
}

}  // namespace

DeviceDescription calibrate() {
  jit::Gpu& gpu = jit::Gpu::current();
  DeviceDescription device = gpu.device();
  Rates& rates = device.rates;
  const measure::GpuTimer timer;
  const std::string cubin = gemm::native::support_cubin("calibrate");
  device.measured = true;
  rates.clock_ghz =
      1e-6 * cuda::device_attribute(cuda::current_device(), cuda::DeviceAttribute::clock_rate_khz);
  rates.tensor_tflops = tensor_tflops(timer, gpu);

  const MemoryProbe memory(cubin, timer, device);
  rates.dram_gb_per_s = memory.gb_per_s(gibibyte, 1);
  rates.l2_gb_per_s = memory.gb_per_s(static_cast<unsigned>(device.l2_bytes / 3), 100);
  rates.dram_latency_ns = memory.latency_ns(true);
  rates.l2_latency_ns = memory.latency_ns(false);

  const cuda::Kernel nothing(cubin, "do_nothing");
  const auto launch = [&](cuda::StreamHandle stream, int) { nothing.launch({.stream = stream}); };
  rates.launch_us = timer.capture(launch, {.launches = 100, .cold_l2 = false}).median(replays);
  return device;
}

}  // namespace tilewise::bench
