// Opens the device that the options name.
#pragma once

#include <memory>

#include "core/device.h"
#include "worker/options.h"

namespace pgexact {

// Throws DeviceError, saying why, if it is not there. "auto" takes the first that works.
std::unique_ptr<Device> open_device(const Options& options);

}  // namespace pgexact
