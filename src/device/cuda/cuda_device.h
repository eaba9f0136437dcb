// An NVIDIA GPU of compute capability 7.5 or newer.
#pragma once

#include <memory>
#include <vector>

#include "device/device.h"

namespace pgexact::cuda {

// The cards that are new enough. Throws DeviceError if there is none.
std::vector<size_t> usable_gpus();

// Throws DeviceError if there is no driver or no such card. A limit of 0 allows 90% of the memory
// that is free now.
std::unique_ptr<Device> open_device(int ordinal, size_t memory_limit);

}  // namespace pgexact::cuda
