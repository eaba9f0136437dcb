#include "worker/devices.h"

#include "core/cpu_device.h"

#ifdef PGEXACT_WITH_CUDA
#include "worker/cuda/cuda_device.h"
#endif
#ifdef PGEXACT_WITH_OPENCL
#include "worker/opencl/opencl_device.h"
#endif

namespace pgexact {
namespace {

using Devices = std::vector<std::unique_ptr<Device>>;

size_t threads_for(const Options& options) {
  return options.threads > 0 ? options.threads : usable_cores();
}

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

Devices open_opencl([[maybe_unused]] const Options& options) {
#ifdef PGEXACT_WITH_OPENCL
  return opencl::open_devices(
      {options.cards, options.device == "auto", options.device_memory, threads_for(options)});
#else
  throw DeviceError("pgexact was built without OpenCL");
#endif
}

// Several of them share the threads and the default memory.
Devices open_cpu(const Options& options) {
  const size_t count = std::max<size_t>(1, options.cards.size());
  const size_t memory =
      options.device_memory > 0 ? options.device_memory : host_memory_bytes() / 4 / count;
  Devices devices;
  for (size_t i = 0; i < count; ++i) {
    devices.push_back(std::make_unique<CpuDevice>(divide_up(threads_for(options), count), memory));
  }
  return devices;
}

}  // namespace

OpenedDevices open_devices(const Options& options) {
  using Open = Devices (*)(const Options&);
  std::string passed_over;
  for (const auto& [kind, open] : std::initializer_list<std::pair<std::string_view, Open>>{
           {"cuda", open_cuda}, {"opencl", open_opencl}, {"cpu", open_cpu}}) {
    if (options.device == kind) return {open(options)};
    if (options.device != "auto") continue;
    try {
      return {open(options), passed_over};
    } catch (const DeviceError& error) {
      passed_over += (passed_over.empty() ? "" : "; ") + std::string(error.what());
    }
  }
  throw DeviceError("unknown device \"" + options.device + "\"");
}

}  // namespace pgexact
