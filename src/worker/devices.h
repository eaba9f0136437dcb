// Opens the devices that the options ask for. They are all of one kind. Under "auto" each must pass
// prove() first; a kind that is named is opened without that test.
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
  std::string passed_over{};  // why "auto" skipped other devices
  // Beside GPUs: the cpu device, for the work that they have no kernel for.
  std::unique_ptr<Device> host{};
};

// Under "auto", takes the first kind with a working device. Throws DeviceError if there is none.
OpenedDevices open_devices(const Options& options,
                           const std::vector<DeviceKind>& kinds = device_kinds());

}  // namespace pgexact
