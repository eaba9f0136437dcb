// Shows that a device computes rightly before any work goes to it.
#pragma once

#include "device/device.h"

namespace pgexact {

// Runs a small join and a small pass, in a few hundred kilobytes of the device's memory. Throws
// DeviceError if a result is wrong, and whatever the device throws.
void prove(Device& device);

}  // namespace pgexact
