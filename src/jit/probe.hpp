#pragma once

#include "device/description.hpp"

namespace tilewise::jit {

/// The GPU of the current context. Its sizes are the driver's. Its rates are those of the
/// description that TILEWISE_DEVICE names, or else of the nearest known GPU, scaled.
DeviceDescription probe_device();

}  // namespace tilewise::jit
