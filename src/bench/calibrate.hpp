#pragma once

#include "device/description.hpp"

namespace tilewise::bench {

/// The current context's GPU, with its rates measured. Takes a few seconds and 1 GiB of its memory.
DeviceDescription calibrate();

}  // namespace tilewise::bench
