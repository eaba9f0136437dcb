// Times small jobs and passes on a device, for the cost model. The device must be otherwise idle.
#pragma once

#include "cost/cost_model.h"
#include "device/device.h"

namespace pgexact {

// Takes a few tenths of a second.
DeviceCosts measure_device(Device& device);
// Seconds for a byte.
double measure_copy();

}  // namespace pgexact
