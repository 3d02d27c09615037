#pragma once

#include <optional>

#include "device/description.hpp"

namespace tilewise::jit {

/// The GPU of the current context. Its sizes are the driver's. Its rates are those of the
/// description that TILEWISE_DEVICE names, or else of the nearest known GPU, scaled.
DeviceDescription probe_device();

/// The first GPU, if there is one, as a forked child finds it. Were this process to ask the driver
/// itself, none of its later children could use CUDA.
std::optional<DeviceDescription> probe_device_in_child();

}  // namespace tilewise::jit
