#include "jit/probe.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cuda/kernel.hpp"
#include "jit/embedded.hpp"

namespace tilewise::jit {
namespace {

using cuda::DeviceAttribute;

cuda::SharedModule load_empty_kernel() {
  try {
    const auto built_in = embedded_kernels().find("empty");
    if (built_in != embedded_kernels().end())
      return cuda::load_module(built_in->second->cubin(), "empty");
  } catch (const cuda::DriverError& error) {
    debug("{}", error.what());
  }
  // PTX needs no NVRTC, but starting the driver's own compiler can take 100 ms.
  return cuda::load_module(
      ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n", "empty");
}

/// Cards of one model differ in which SMs are switched off, and a green context has only some of
/// them, so this is asked of the driver.
void count_clusters(DeviceDescription& device) {
  device.clusters = {{{device.sms}, {2 * device.sms}}};
  if (device.compute_capability != 90) return;
  const cuda::Kernel kernel(load_empty_kernel(), "empty",
                            {.shared_bytes = static_cast<unsigned>(device.shared_bytes_for(1))});
  for (int blocks = 1; blocks <= 2; ++blocks) {
    for (unsigned size = 1; size <= DeviceDescription::largest_cluster; ++size) {
      device.clusters[blocks - 1][size - 1] = kernel.resident_clusters(
          {.block = {128},
           .cluster = {size},
           .shared_bytes = static_cast<unsigned>(device.shared_bytes_for(blocks))});
    }
  }
}

/// "H20", of "NVIDIA H20-3e".
std::string_view chip_of(std::string_view product) {
  product.remove_prefix(product.find(' ') + 1);
  return product.substr(0, product.find_first_of(" -"));
}

DeviceDescription nearest_known(int ordinal) {
  const std::string product = cuda::device_name(ordinal);
  const int capability = cuda::compute_capability(ordinal);
  const int sms = cuda::device_attribute(ordinal, DeviceAttribute::multiprocessor_count);
  const auto distance = [&](const DeviceDescription& known) {
    return std::tuple(known.product != product, chip_of(known.product) != chip_of(product),
                      std::abs(known.compute_capability - capability),
                      chip_of(known.product) != chip_of(product) && !known.measured,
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
  const int usable_sms = std::min(device.sms, device.resident_clusters(1, 1));
  device.rates.tensor_tflops *= static_cast<double>(usable_sms) / device.sms;
  device.sms = usable_sms;
  return device;
}

std::optional<DeviceDescription> probe_device_in_child() {
  if (!cuda::driver_version()) return std::nullopt;
  // The child's errors are lost, so a bad name is reported here.
  if (const auto named = environment_variable("TILEWISE_DEVICE")) find_device(*named);
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail("could not ask about the GPU: too many files are open");
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      const std::string json = device_json(probe_device());
      ::_exit(::write(writing.get(), json.data(), json.size()) < 0 ? 1 : 0);
    } catch (...) {
      ::_exit(1);
    }
  }
  if (child < 0) return cuda::has_gpu() ? std::optional(probe_device()) : std::nullopt;
  writing.close();
  std::string json;
  char block[4096];
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(::read(reading.get(), block, sizeof block))) > 0;) {
    json.append(block, size);
  }
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  return json.empty() ? std::nullopt : std::optional(parse_device(json, "the GPU's description"));
}

}  // namespace tilewise::jit
