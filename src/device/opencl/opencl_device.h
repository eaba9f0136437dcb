// The device for cards of any maker. It needs OpenCL 1.2 with double precision and subnormal
// floats.
#pragma once

#include <memory>
#include <vector>

#include "device/device.h"

namespace pgexact::opencl {

struct Choice {
  std::vector<size_t> cards;  // among the usable ones, over all platforms; none: all
  bool gpus_only;             // or else any device, if there is no GPU
  size_t memory_limit;        // 0: most of the device's
  size_t threads;             // that quantise rows on the host
};

// Throws DeviceError if there is none.
std::vector<std::unique_ptr<Device>> open_devices(const Choice& choice);

}  // namespace pgexact::opencl
