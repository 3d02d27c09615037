#include "measure/power_meter.hpp"

#include <future>
#include <thread>

#include "base/error.hpp"
#include "base/shared_library.hpp"
#include "base/stopwatch.hpp"

namespace tilewise {
namespace {

// The counter moves only every 20 to 100 ms, so a window must begin and end on one of its steps.
constexpr double settling_seconds = 0.1;
constexpr double window_seconds = 0.28;
constexpr double longest_wait_seconds = 5;

struct CounterStep {
  double seconds;
  unsigned long long millijoules;
};

}  // namespace

PowerMeter::PowerMeter(const std::string& pci_address) {
  std::string why = "the device is not a CUDA one";
  const auto nvml =
      pci_address.empty() ? std::nullopt : SharedLibrary::open("libnvidia-ml.so.1", &why);
  if (!nvml) fail("energy is read through NVIDIA's NVML, but {}; choose another objective", why);
  int (*initialise)() = nullptr;
  int (*find_device)(const char*, void**) = nullptr;
  const char* (*explain)(int) = nullptr;
  nvml->bind(initialise, "nvmlInit_v2");
  nvml->bind(find_device, "nvmlDeviceGetHandleByPciBusId_v2");
  nvml->bind(explain, "nvmlErrorString");
  nvml->bind(read_counter_, "nvmlDeviceGetTotalEnergyConsumption");

  const auto check = [&](int code) {
    if (code == 0) return;
    fail("NVML cannot read the energy of the GPU at {}: {}; choose another objective", pci_address,
         explain(code));
  };
  unsigned long long reading = 0;
  check(initialise());
  check(find_device(pci_address.c_str(), &device_));
  check(read_counter_(device_, &reading));
}

double PowerMeter::watts_during(const std::function<void()>& work) const {
  const Stopwatch clock;
  const auto first_step_after = [&](double seconds) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds - clock.seconds()));
    const unsigned long long before = millijoules();
    while (clock.seconds() < seconds + longest_wait_seconds) {
      if (const auto now = millijoules(); now != before) return CounterStep{clock.seconds(), now};
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
    fail("the GPU's energy counter does not move; choose another objective");
  };
  // A reading can take milliseconds, which the GPU must not spend idle.
  std::future<double> watts = std::async(std::launch::async, [&] {
    const CounterStep first = first_step_after(settling_seconds);
    const CounterStep last = first_step_after(first.seconds + window_seconds);
    return static_cast<double>(last.millijoules - first.millijoules) * 1e-3 /
           (last.seconds - first.seconds);
  });
  while (watts.wait_for(std::chrono::seconds(0)) != std::future_status::ready) work();
  return watts.get();
}

unsigned long long PowerMeter::millijoules() const {
  unsigned long long reading = 0;
  if (read_counter_(device_, &reading) != 0) fail("NVML stopped reading the GPU's energy");
  return reading;
}

}  // namespace tilewise
