#include "jit/probe.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "cuda/kernel.hpp"

namespace tilewise::jit {
namespace {

using cuda::DeviceAttribute;

// PTX, which the driver compiles by itself, so that probing needs no NVRTC.
constexpr const char* empty_kernel =
    ".version 7.8\n.target sm_90\n.address_size 64\n"
    ".visible .entry empty() { ret; }\n";

/// Cards of one model differ in which SMs are switched off, so this is asked of the card itself.
void count_clusters(DeviceDescription& device) {
  device.clusters = {{{device.sms}, {2 * device.sms}}};
  if (device.compute_capability != 90) return;
  const cuda::Kernel kernel(empty_kernel, "empty",
                            {.shared_bytes = static_cast<unsigned>(device.shared_bytes_for(1))});
  for (int blocks = 1; blocks <= 2; ++blocks) {
    for (unsigned size = 2; size <= DeviceDescription::largest_cluster; ++size) {
      device.clusters[blocks - 1][size - 1] = kernel.resident_clusters(
          {.block = {128},
           .cluster = {size},
           .shared_bytes = static_cast<unsigned>(device.shared_bytes_for(blocks))});
    }
  }
}

DeviceDescription nearest_known(int ordinal) {
  const std::string product = cuda::device_name(ordinal);
  const int capability = cuda::compute_capability(ordinal);
  const int sms = cuda::device_attribute(ordinal, DeviceAttribute::multiprocessor_count);
  const auto distance = [&](const DeviceDescription& known) {
    return std::tuple(known.product != product, std::abs(known.compute_capability - capability),
                      std::abs(known.sms - sms));
  };
  DeviceDescription device = *std::ranges::min_element(known_devices(), {}, distance);
  if (device.product == product && device.sms == sms) return device;

  const double clock_ghz = cuda::device_attribute(ordinal, DeviceAttribute::clock_rate_khz) / 1e6;
  const double scale = sms * clock_ghz / (device.sms * device.rates.clock_ghz);
  constexpr double usual_dram_efficiency = 0.92;
  device.name = product;
  device.measured = false;
  device.rates.clock_ghz = clock_ghz;
  device.rates.tensor_tflops *= scale;
  device.rates.l2_gb_per_s *= scale;
  device.rates.dram_gb_per_s =
      usual_dram_efficiency * 2e-6 *
      cuda::device_attribute(ordinal, DeviceAttribute::memory_clock_rate_khz) *
      cuda::device_attribute(ordinal, DeviceAttribute::global_memory_bus_width) / 8;
  return device;
}

}  // namespace

DeviceDescription probe_device() {
  const int ordinal = cuda::current_device();
  const std::optional<std::string> named = environment_variable("TILEWISE_DEVICE");
  DeviceDescription device = named ? find_device(*named) : nearest_known(ordinal);
  device.product = cuda::device_name(ordinal);
  device.compute_capability = cuda::compute_capability(ordinal);
  device.sms = cuda::device_attribute(ordinal, DeviceAttribute::multiprocessor_count);
  device.shared_bytes_per_sm =
      cuda::device_attribute(ordinal, DeviceAttribute::max_shared_memory_per_multiprocessor);
  device.l2_bytes = cuda::device_attribute(ordinal, DeviceAttribute::l2_cache_size);
  count_clusters(device);
  return device;
}

}  // namespace tilewise::jit
