#include "worker/devices.h"

#include "core/cpu_device.h"

#ifdef PGEXACT_WITH_CUDA
#include "worker/cuda/cuda_device.h"
#endif

namespace pgexact {
namespace {

using Devices = std::vector<std::unique_ptr<Device>>;

Devices open_cuda([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_CUDA
  Devices devices;
  for (const size_t card : options.cards.empty() ? cuda::usable_cards() : options.cards) {
    devices.push_back(cuda::open_device(static_cast<int>(card), options.device_memory));
  }
  return devices;
#else
  throw DeviceError("pgexact was built without CUDA");
#endif
}

// Several of them share the threads and the default memory.
Devices open_cpu(const Options& options) {
  const size_t count = std::max<size_t>(1, options.cards.size());
  const size_t threads = options.threads > 0 ? options.threads : usable_cores();
  const size_t memory =
      options.device_memory > 0 ? options.device_memory : host_memory_bytes() / 4 / count;
  Devices devices;
  for (size_t i = 0; i < count; ++i) {
    devices.push_back(std::make_unique<CpuDevice>(divide_up(threads, count), memory));
  }
  return devices;
}

}  // namespace

Devices open_devices(const Options& options) {
  if (options.device == "cpu") return open_cpu(options);
  if (options.device == "cuda") return open_cuda(options);
  if (options.device != "auto") {
    throw DeviceError("this build has no \"" + options.device + "\" device");
  }
  try {
    return open_cuda(options);
  } catch (const DeviceError&) {
    return open_cpu(options);
  }
}

}  // namespace pgexact
