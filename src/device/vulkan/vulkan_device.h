// The device for GPUs of any maker, with or without double precision. It needs Vulkan 1.2. Its
// shaders use only float32 and 32-bit integers, and the host's threads do all that takes float64.
#pragma once

#include "device/device.h"
#include "device/gpu/gpu_choice.h"

namespace pgexact::vulkan {

// What the device uses of a GPU. The defaults are the most that it has a use for.
struct Capabilities {
  size_t buffer_bytes = size_t{1} << 31;  // so that offsets fit a driver's signed integers
  uint32_t selecting_threads = 1024;      // of the one work group that selects for a query
  uint32_t launch_width = UINT32_MAX;     // work groups, in one dimension
  bool dot_product = true;                // of packed bytes, as one instruction
  bool matrices = true;                   // of bytes, multiplied on tensor cores
};

// Unless the choice names cards, it takes the discrete GPUs, or else the others. `host_memory` is
// what they may take of the host's in all. Throws DeviceError if there is none.
std::vector<std::unique_ptr<Device>> open_devices(const GpuChoice& choice, size_t host_memory,
                                                  const Capabilities& most = {});

// The two halves of such a device, which must not outlive its Context.
struct Context;
std::unique_ptr<ScanDevice> make_scans(Context& context);
std::unique_ptr<JoinDevice> make_joins(Context& context, ThreadPool& threads, size_t host_memory);

}  // namespace pgexact::vulkan
