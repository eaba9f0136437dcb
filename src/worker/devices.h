// Opens the devices that the options name.
#pragma once

#include <memory>
#include <vector>

#include "core/device.h"
#include "worker/options.h"

namespace pgexact {

// At least one, all of one kind: "auto" takes the first kind that works. Throws DeviceError,
// saying why, if there is none.
std::vector<std::unique_ptr<Device>> open_devices(const Options& options);

}  // namespace pgexact
