#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cuda/driver_api.hpp"
#include "tilewise/error.hpp"

namespace tilewise::cuda {

/// A call that the driver refused.
class DriverError : public Error {
 public:
  DriverError(Result result, const std::string& message) : Error(message), result_(result) {}
  Result result() const { return result_; }

 private:
  Result result_;
};

/// The driver, loaded and initialised at the first call. Throws Error if there is no usable GPU.
const Driver& driver();

/// Whether `driver()` works.
bool has_gpu();

/// Whether nothing in this process has initialised the driver yet, so that its forked children may.
bool is_driver_unused();

/// The newest CUDA that the driver supports, as 13000 for 13.0. Doesn't initialise the driver.
std::optional<int> driver_version();

[[noreturn]] void throw_driver_error(Result result, std::string_view what);

/// Throws DriverError: "<what> failed: <the driver's words>".
inline void check(Result result, std::string_view what) {
  if (result != Result::success) [[unlikely]]
    throw_driver_error(result, what);
}

// A device is known by its ordinal.

int device_count();
std::string device_name(int device);
int device_attribute(int device, DeviceAttribute attribute);
/// 90 for Hopper.
int compute_capability(int device);
/// What to compile for, with the device's own instructions where it has any: "sm_80", "sm_90a".
std::string device_architecture(int device);

}  // namespace tilewise::cuda
