// Opens the devices that the options ask for.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "device/device.h"
#include "worker/options.h"

namespace pgexact {

using Devices = std::vector<std::unique_ptr<Device>>;

struct DeviceKind {
  std::string name;  // as pgexact.device spells it
  std::function<Devices(const Options&)> open;
};

// In the order in which "auto" tries them.
std::vector<DeviceKind> device_kinds();

struct OpenedDevices {
  Devices devices;            // at least one, all of one kind
  std::string passed_over{};  // why "auto" left the others
};

// Under "auto", takes the devices of the first kind that prove to work. Throws DeviceError if there
// is none.
OpenedDevices open_devices(const Options& options,
                           const std::vector<DeviceKind>& kinds = device_kinds());

}  // namespace pgexact
