#include "measure/machine.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cuda/context.hpp"
#include "measure/opencl.hpp"

namespace tilewise {
namespace {

/// The value of the first "key: value" line in one of the kernel's files.
std::string system_field(const std::filesystem::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return {};
}

std::vector<std::string> cuda_device_names() {
  if (!cuda::has_gpu()) return {};
  // Asking which device is current would make a context where there is none.
  for (int device = 1; device < cuda::device_count(); ++device) {
    if (cuda::current_context_on(device) != nullptr) return {cuda::device_name(device)};
  }
  return {cuda::device_name(0)};
}

}  // namespace

std::string cpu_name() {
  const std::string name = system_field("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU part " + system_field("/proc/cpuinfo", "CPU part") : name;
}

std::string machine_name() {
  std::set<std::string> gpus;
  std::error_code no_driver;
  for (const auto& gpu :
       std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", no_driver)) {
    gpus.insert(system_field(gpu.path() / "information", "Model"));
  }
  std::string name = cpu_name();
  for (const std::string& gpu : gpus) name += " + " + gpu;
  const auto chosen = environment_variable("CUDA_VISIBLE_DEVICES");
  return gpus.size() > 1 && chosen ? fmt::format("{} (devices {})", name, *chosen) : name;
}

std::vector<std::string> local_devices(std::span<const std::string> sought) {
  const auto host_names = +[] { return std::vector{machine_name(), cpu_name()}; };
  std::vector<std::string> names;
  for (const auto source : {host_names, &cuda_device_names, &opencl::device_names}) {
    for (const std::string& name : source()) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
      if (std::ranges::count(sought, name) > 0) return names;
    }
  }
  return names;
}

}  // namespace tilewise
