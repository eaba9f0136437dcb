// Times small jobs and passes on a device, for the cost model. The device must be otherwise idle,
// since a pass here bypasses its queue. The device's exceptions reach the caller.
#pragma once

#include "cost/cost_model.h"
#include "device/device.h"

namespace pgexact {

// Takes a few tenths of a second.
DeviceCosts measure_device(Device& device);
// Seconds to copy one byte of host memory.
double measure_copy();

}  // namespace pgexact
