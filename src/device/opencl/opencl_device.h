// The device for GPUs of any maker. It needs OpenCL 1.2 with double precision and subnormal floats.
// The two halves use the device's Context, and must not outlive it.
#pragma once

#include <memory>
#include <vector>

#include "device/device.h"
#include "device/gpu/gpu_choice.h"

namespace pgexact::opencl {

// Throws DeviceError if there is none.
std::vector<std::unique_ptr<Device>> open_devices(const GpuChoice& choice);

// The two halves of such a device.
struct Context;
std::unique_ptr<ScanDevice> make_scans(Context& context);
std::unique_ptr<JoinDevice> make_joins(Context& context, ThreadPool& pool);

}  // namespace pgexact::opencl
