#include "cuda/driver.hpp"

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace tilewise::cuda {
namespace {

constexpr const char* driver_file = "libcuda.so.1";
constexpr int oldest_driver = 12000;

std::string describe_result(const Driver& api, Result result) {
  const char* name = nullptr;
  const char* words = nullptr;
  api.get_error_name(result, &name);
  api.get_error_string(result, &words);
  if (name == nullptr || words == nullptr) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", words, name);
}

Driver load_driver() {
  std::string why;
  const auto library = SharedLibrary::open(driver_file, &why);
  if (!library) {
    fail(
        "this needs an NVIDIA GPU, but there is no driver ({}); install one, or in a container "
        "pass the GPU in, as with 'docker run --gpus all'",
        why);
  }
  if (const int version = driver_version().value_or(oldest_driver); version < oldest_driver) {
    fail("the NVIDIA driver supports CUDA {}.{}, but Tilewise needs CUDA 12 or later; update it",
         version / 1000, version % 1000 / 10);
  }
  Driver api{};
#define TILEWISE_BIND(name, symbol, parameters) library->bind(api.name, #symbol);
  TILEWISE_DRIVER_FUNCTIONS(TILEWISE_BIND)
#undef TILEWISE_BIND
  if (const Result result = api.init(0); result != Result::success) {
    fail(
        "this needs an NVIDIA GPU, but the driver says: {}; check nvidia-smi and "
        "CUDA_VISIBLE_DEVICES",
        describe_result(api, result));
  }
  return api;
}

/// One attempt's outcome, kept for the life of the process.
struct LoadedDriver {
  LoadedDriver() {
    try {
      api = load_driver();
    } catch (const Error& error) {
      failure = error.what();
    }
  }

  Driver api{};
  std::string failure;
};

const LoadedDriver& loaded_driver() {
  // Never destroyed, since other static objects' destructors call the driver.
  static const auto* const loaded = new LoadedDriver;
  return *loaded;
}

}  // namespace

const Driver& driver() {
  const LoadedDriver& loaded = loaded_driver();
  if (!loaded.failure.empty()) throw Error(loaded.failure);
  return loaded.api;
}

bool has_gpu() { return loaded_driver().failure.empty(); }

bool is_driver_unused() {
  static const auto get_count = [] {
    Result (*function)(int*) = nullptr;
    if (const auto library = SharedLibrary::open(driver_file)) {
      library->bind(function, "cuDeviceGetCount");
    }
    return function;
  }();
  int count = 0;
  return get_count == nullptr || get_count(&count) == Result::not_initialized;
}

std::optional<int> driver_version() {
  static const std::optional<int> cached = []() -> std::optional<int> {
    const auto library = SharedLibrary::open(driver_file);
    if (!library) return std::nullopt;
    Result (*get_version)(int*) = nullptr;
    library->bind(get_version, "cuDriverGetVersion");
    int version = 0;
    if (get_version(&version) != Result::success || version == 0) return std::nullopt;
    return version;
  }();
  return cached;
}

void throw_driver_error(Result result, std::string_view what) {
  throw DriverError(result, fmt::format("{} failed: {}", what, describe_result(driver(), result)));
}

int device_count() {
  int count = 0;
  check(driver().device_get_count(&count), "counting the GPUs");
  return count;
}

std::string device_name(int device) {
  char name[256] = {};
  check(driver().device_get_name(name, sizeof name, device), "reading the GPU's name");
  return name;
}

int device_attribute(int device, DeviceAttribute attribute) {
  int value = 0;
  check(driver().device_get_attribute(&value, attribute, device), "reading a GPU attribute");
  return value;
}

int compute_capability(int device) {
  return 10 * device_attribute(device, DeviceAttribute::compute_capability_major) +
         device_attribute(device, DeviceAttribute::compute_capability_minor);
}

std::string device_architecture(int device) {
  const int capability = compute_capability(device);
  return fmt::format("sm_{}{}", capability, capability >= 90 ? "a" : "");
}

}  // namespace tilewise::cuda
