// Opens the devices that the options ask for.
#pragma once

#include <memory>
#include <vector>

#include "core/device.h"
#include "worker/options.h"

namespace pgexact {

struct OpenedDevices {
  std::vector<std::unique_ptr<Device>> devices;  // at least one, all of one kind
  std::string passed_over{};                     // why "auto" took none of the kinds before it
};

// Throws DeviceError if there is none.
OpenedDevices open_devices(const Options& options);

}  // namespace pgexact
