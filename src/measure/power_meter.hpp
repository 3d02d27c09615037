#pragma once

#include <functional>
#include <string>

namespace tilewise {

/// Reads an NVIDIA GPU's energy counter through NVML, which is loaded at run time.
class PowerMeter {
 public:
  /// Throws Error if NVML is missing, or the GPU has no such counter.
  explicit PowerMeter(const std::string& pci_address);

  /// The whole board's mean power while `work` is called over and over, for about half a second.
  double watts_during(const std::function<void()>& work) const;

 private:
  unsigned long long millijoules() const;

  void* device_ = nullptr;
  int (*read_counter_)(void* device, unsigned long long* millijoules) = nullptr;
};

}  // namespace tilewise
