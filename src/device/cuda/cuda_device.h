// The device for NVIDIA's GPUs, from compute capability 7.5 on.
//
// Scans have a stream of higher priority than joins, so a search does not wait for a join. The two
// halves use the device's Budget, and must not outlive it.
#pragma once

#include <vector>

#include "device/device.h"

namespace pgexact::cuda {

// The ordinals of the GPUs that are new enough. Throws DeviceError if there is none.
std::vector<size_t> usable_gpus();

// A `memory_limit` of 0 stands for most of what is free. `threads` are the host's. Throws
// DeviceError.
std::unique_ptr<Device> open_device(int ordinal, size_t memory_limit, size_t threads);

// The two halves of such a device.
std::unique_ptr<ScanDevice> make_scans(int ordinal, Budget& memory);
std::unique_ptr<JoinDevice> make_joins(int ordinal, Budget& memory, ThreadPool& threads);
std::unique_ptr<GraphDevice> make_graphs(int ordinal, Budget& memory);

}  // namespace pgexact::cuda
