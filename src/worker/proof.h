// A self-test that a device must pass before pgexact.device = auto chooses it. Nothing else may be
// using the device, since the test's pass bypasses its queue.
#pragma once

#include "device/device.h"

namespace pgexact {

// Runs a small join and a small pass, in a few hundred kilobytes of the device's memory. Throws
// DeviceError if a result is wrong, and whatever the device throws.
void prove(Device& device);

}  // namespace pgexact
