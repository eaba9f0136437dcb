// Opens the devices that the options ask for. They are all of one kind. Each must pass prove()
// first, unless it is the only one of a kind that is named.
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
  Devices devices;            // at least one
  std::string passed_over{};  // why other devices were skipped
  // Beside GPUs: the cpu device, for what they have no kernel or no room for.
  std::unique_ptr<Device> host{};
};

// Under "auto", takes the first kind with a working device. Throws DeviceError if there is none.
OpenedDevices open_devices(const Options& options,
                           const std::vector<DeviceKind>& kinds = device_kinds());

}  // namespace pgexact
