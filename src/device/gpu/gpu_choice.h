// Which GPUs to open, for the kinds of device whose loader lists those of every maker.
#pragma once

#include <numeric>

#include "device/device.h"

namespace pgexact {

struct GpuChoice {
  std::vector<size_t> numbers;  // among the usable ones, over all drivers; none: all
  bool gpus_only;               // or else any device, if there is no GPU
  size_t memory_limit;          // 0: most of the device's
  size_t threads;               // of the host's

  // The numbers to open, of so many. Throws DeviceError, which names the `loader`, if one is
  // missing.
  std::vector<size_t> among(size_t usable, const std::string& loader) const {
    for (const size_t number : numbers) {
      if (number >= usable)
        throw DeviceError(loader + ": there is no card " + std::to_string(number));
    }
    std::vector<size_t> all(usable);
    std::iota(all.begin(), all.end(), 0);
    return numbers.empty() ? all : numbers;
  }
};

}  // namespace pgexact
